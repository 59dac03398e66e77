/-! What a tactic search needs to know of a goal. -/

/-- The imported equations in the namespace of `type` whose sides fit, the shortest first. -/
def equations (goal : Goal) (type : Name) (fits : Expr → Expr → Bool) : M (Array Name) := do
  let found := (← indexOf goal.before).filterMap fun (name, _) => do
    guard (name.getPrefix == type)
    let stated := (← goal.before.state.env.find? name).type
    let (_, left, right) ← stated.getForallBody.eq?
    guard (fits left right)
    return (stated.sizeWithoutSharing, name)
  return (found.qsort fun a b => a.1 < b.1 || a.1 == b.1 && a.2.lt b.2).map (·.2) |>.take 8

/-- The theorems that prove any two values of the goal's type equal, as when their bits are. -/
def bridges (goal : Goal) : M (Array Name) := do
  let some (type, _, _) := goal.stated.type.getForallBody.eq? | return #[]
  let .const type _ := type.getAppFn | return #[]
  equations goal type fun left right => left.isBVar && right.isBVar && left != right

/-- The theorems that take one of the goal's operations a step down a constructor of `type`, as
`n * succ m = n * m + n` does. Induction needs them where an operator hides its definition. -/
def steps (goal : Goal) (type : Name) : M (Array Name) := do
  let some (.inductInfo info) := goal.before.state.env.find? type | return #[]
  let isBuilt (term : Expr) := info.ctors.any term.isAppOf && term.isApp && term.getAppArgs.all (·.isBVar)
  let mentioned := goal.stated.type.getUsedConstants
  equations goal type fun left _ =>
    let (built, rest) := left.getAppArgs.partition isBuilt
    built.size == 1 && (rest.push left.getAppFn).all fun term =>
      term.isBVar || !term.hasLooseBVars && term.getUsedConstants.all mentioned.contains

/-- The variables that a proof can take apart, each with its type. -/
def variablesOf (goal : Goal) : IO (Array (Name × Name)) :=
  runTerm goal.before.state <| withGoal goal fun bound _ => bound.filterMapM fun x => do
    let (type, name) := (← whnfR (← inferType x), ← x.fvarId!.getUserName)
    let some head := type.getAppFn.constName? | return none
    let isData := (← isInductive head) && !(← isProp type) && !isClass (← getEnv) head
    return if isData && !name.hasMacroScopes then some (name, head) else none

def names (names : Array Name) := toJson (names.map toString)

def describe (goal : Goal) : M Json := do
  let env := goal.before.state.env
  let definitions := (subjects env goal.stated.type.getUsedConstants).filter fun name =>
    (env.find? name).any (·.isDefinition) && !env.isProjectionFn name && !isMatcherCore env name
  return Json.mkObj [("name", toJson goal.stated.name.toString), ("statement", toJson goal.statement),
    ("variables", names ((← variablesOf goal).map (·.1))), ("definitions", names definitions)]

/-- This reads every imported theorem, so a check does without it. -/
def hints (goal : Goal) : M Json := do
  let types := ((← variablesOf goal).map (·.2)).toList.eraseDups.toArray
  let (theorems, rewrites) ← fittingTheorems goal
  return Json.mkObj [("bridges", names (← bridges goal)), ("steps", names (← types.flatMapM (steps goal))),
    ("theorems", toJson theorems), ("rewrites", toJson rewrites)]
