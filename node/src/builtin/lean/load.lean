/-! Elaborating text, with every command's result kept so that only what is new costs time. -/
open Lean Elab Meta

/-- Lean's state after some commands. -/
structure Loaded where
  /-- Names this state in the cache. -/
  id : Nat
  state : Command.State
  /-- Why each command that was left out failed. -/
  problems : Array String := #[]

/-- A theorem to prove. -/
structure Goal where
  /-- The state after the imports and definitions that precede it. -/
  before : Loaded
  /-- Its text, up to where `:=` would stand. -/
  statement : String
  /-- It, with `sorry` as its proof. Its type has only constants of `before`. -/
  stated : TheoremVal

/-- Whether a theorem is applied, or rewrites from left to right, or from right to left. -/
inductive Way | whole | forwards | backwards deriving BEq

/-- A way to use a theorem on a goal that has a certain pattern. -/
structure Use where
  name : Name
  way : Way
  /-- The constants of the pattern, and those of the whole statement. -/
  (needs constants : Array Name)

structure Kept where
  made : Nat := 0
  imports : Std.HashMap (Array Name) Loaded := {}
  /-- By the state that the text was loaded into. -/
  commands : Std.HashMap (Nat × String) Loaded := {}
  files : Std.HashMap (Nat × String) Loaded := {}
  goals : Std.HashMap String Goal := {}
  /-- By state: each theorem that it has, with the constants of its statement. -/
  indexes : Std.HashMap Nat (Array (Name × Array Name)) := {}
  uses : Std.HashMap Nat (Array Use) := {}

abbrev M := ReaderT (IO.Ref Kept) IO

def cache : M Kept := do (← read).get
def remember (change : Kept → Kept) : M Unit := do (← read).modify change
def newId : M Nat := do (← read).modifyGet fun c => (c.made, { c with made := c.made + 1 })
def refuse (why : String) : IO α := throw (IO.userError why)

def imported (modules : Array Name) : M Loaded := do
  if let some known := (← cache).imports[modules]? then return known
  unsafe enableInitializersExecution
  let env ← importModules (modules.map ({ module := · })) {} (leakEnv := true) (loadExts := true)
  let loaded := { id := ← newId, state := Command.mkState (env.setMainModule `Task) }
  remember fun c => { c with imports := c.imports.insert modules loaded }
  return loaded

def context (input : Parser.InputContext) : Command.Context :=
  { fileName := input.fileName, fileMap := input.fileMap, snap? := none, cancelTk? := none }

def runCommand (state : Command.State) (action : Command.CommandElabM α)
    (input : Parser.InputContext) : IO (α × Command.State) := do
  match ← ((action (context input)).run state).toIO' with
  | .ok result => return result
  | .error error => refuse (← error.toMessageData.toString)

def runTerm (state : Command.State) (action : TermElabM α) (source := "") : IO α :=
  (·.1) <$> runCommand state (Command.liftTermElabM action) (Parser.mkInputContext source "")

/-- One command of a text: its syntax, its source, and what is wrong with that syntax. -/
structure Parsed where
  command : Syntax
  source : String
  messages : MessageLog
  next : Parser.ModuleParserState

def parse (input : Parser.InputContext) (place : Parser.ModuleParserState) (state : Command.State) :
    Option Parsed :=
  let scope := state.scopes.head!
  let (command, next, messages) := Parser.parseCommand input
    { env := state.env, options := scope.opts, currNamespace := scope.currNamespace,
      openDecls := scope.openDecls } place {}
  let source := String.Pos.Raw.extract input.inputString place.pos next.pos
  if command.isOfKind ``Parser.Command.eoi && !messages.hasErrors then none
  else some { command, source, messages, next }

/-- Lean runs only what it has compiled, and this has it compile nothing while `action` lasts. -/
def withoutCompiler (action : M α) : M α := do
  let compiler ← compileDeclsRef.swap fun _ _ => pure ()
  try action finally compileDeclsRef.set compiler

/-- The state after a command, or its errors. A `sorry` is one, unless it is expected. -/
def step (input : Parser.InputContext) (parsed : Parsed) (state : Command.State)
    (expectsSorry := false) : IO (Except String Command.State) := do
  let state := { state with messages := parsed.messages }
  let (_, state) ← if parsed.messages.hasErrors then pure ((), state) else
    runCommand state (withLogging (Command.elabCommand parsed.command)) input
  let wrong := state.messages.toList.filter fun message =>
    message.severity == .error || !expectsSorry && message.data.hasTag (· == `hasSorry)
  if wrong.isEmpty then return .ok { state with messages := {} }
  let lines ← wrong.mapM fun message =>
    return s!"{message.fileName}:{message.pos.line}: {← message.data.toString}"
  return .error ("\n".intercalate lines)

/-- Adds a file of the library, without its imports. A command that fails is left out, and so is one
that declares `taken`. -/
def loadFile (into : Loaded) (name text : String) (taken : Name) : M Loaded := do
  if let some known := (← cache).files[(into.id, text)]? then return known
  let input := Parser.mkInputContext text name
  let mut (_, place, _) ← Parser.parseHeader input
  let mut loaded := into
  while let some parsed := parse input place loaded.state do
    let key := (loaded.id, parsed.source.trimAscii.toString)
    loaded ← match (← cache).commands[key]? with
      | some known => pure known
      | none => match ← step input parsed loaded.state with
        | .ok state =>
          if state.env.contains taken then pure loaded else pure { loaded with id := ← newId, state }
        | .error why => pure { loaded with id := ← newId, problems := loaded.problems.push why }
    let made := loaded
    remember fun c => { c with commands := c.commands.insert key made }
    if parsed.command.isOfKind ``Parser.Command.eoi then break
    place := parsed.next
  -- What the file has opened must not change what the next text means.
  let closed := { loaded with id := ← newId, state.scopes := into.state.scopes }
  remember fun c => { c with files := c.files.insert (into.id, text) closed }
  return closed

def theoremNamed (state : Command.State) (name : Name) : IO (Option TheoremVal) :=
  runTerm state do
    let names := (← resolveGlobalName name).filter (·.2.isEmpty) |>.map (·.1)
    let env ← getEnv
    let some own := names.find? (!env.isImportedConst ·) | return none
    let .thmInfo found ← getConstInfo own | return none
    return found

/-- Reads a task: any imports and definitions, and then a theorem without its proof. -/
def goalOf (task : String) : M Goal := do
  if let some known := (← cache).goals[task]? then return known
  let ending := "\n:= sorry"
  let input := Parser.mkInputContext (task ++ ending) "task"
  let (header, start, _) ← Parser.parseHeader input
  let mut before ← imported ((headerToImports header).map (·.module))
  let mut place := start
  while let some parsed := parse input place before.state do
    let isLast := input.atEnd parsed.next.pos
    let key := (before.id, parsed.source)
    if !isLast then
      if let some known := (← cache).commands[key]?.filter (·.problems.isEmpty) then
        (before, place) := (known, parsed.next)
        continue
    let state ← IO.ofExcept (← step input parsed before.state isLast)
    if isLast then
      let some name := parsed.command.find? (·.isOfKind ``Parser.Command.declId) | break
      let some stated ← theoremNamed state name[0].getId | break
      -- A `match` or an index makes helper constants, which a proof's text could define anew.
      let type ← runTerm state (deltaExpand stated.type (!before.state.env.contains ·) (allowOpaque := true))
      let goal := { before, stated := { stated with type }, statement := (parsed.source.dropSuffix ending).toString }
      remember fun c => { c with goals := c.goals.insert task goal }
      return goal
    let made := { id := ← newId, state }
    remember fun c => { c with commands := c.commands.insert key made }
    (before, place) := (made, parsed.next)
  refuse "it does not end in a named `theorem` without a proof"
