/-! The theorems of an installed module, as tasks. -/

/-- A statement without the names of its universes, so that two alike are equal. -/
def shapeOf (info : ConstantInfo) : Expr :=
  info.type.instantiateLevelParams info.levelParams (info.levelParams.map fun _ => .one)

/-- The types of a statement's variables and hypotheses, and its conclusion. -/
def partsOf (given : Array Expr) : Expr → Array Expr × Expr
  | .forallE _ type body _ => partsOf (given.push type) body
  | conclusion => (given, conclusion)

/-- A hash of what a theorem says, whatever the order of its variables. That of its hypotheses counts
only if several variables occur in them alone. -/
def claimOf (info : ConstantInfo) (mirrored := false) : UInt64 :=
  let (given, stated) := partsOf #[] (shapeOf info)
  let names := given.mapIdx fun index _ => mkFVar ⟨.num .anonymous index⟩
  let given := given.mapIdx fun index type => type.instantiateRevRange 0 index names
  let stated := stated.instantiateRev names
  let conclusion := if mirrored && (stated.isEq || stated.isAppOf ``Iff)
    then mkApp2 stated.appFn!.appFn! stated.appArg! stated.appFn!.appArg! else stated
  let mentioned := (given.foldl collectFVars (collectFVars {} conclusion)).fvarIds.map mkFVar
  let digest (part : Expr) := hash (part.abstract mentioned)
  mixHash (digest conclusion) (given.map digest).sum

/-- Up to `limit` theorems of a module, as tasks that import only what that module does. Left out
are those that need its definitions, that the imports state too, even with an equation's sides
swapped, or that do not read back alike. -/
def theoremsOf (module : Name) (seed limit : Nat) : M Json := do
  let (data, _) ← readModuleData (← findOLean module)
  let whole := (← imported #[module]).state.env
  let modules := (data.imports.map (·.module)).toList.eraseDups
  let header := "prelude\n" ++ String.join (modules.map (s!"import {·}\n"))
  let base ← imported modules.toArray
  let env := base.state.env
  let mut known : Std.HashSet UInt64 := env.constants.fold (init := {}) fun known _ info =>
    if info.isTheorem then known.insert (claimOf info) else known
  let order (name : Name) := mixHash (hash seed) (hash name.toString)
  let mut rows := #[]
  for name in data.constNames.qsort (order · < order ·) do
    if rows.size == limit then break
    let some info@(.thmInfo stated) := whole.find? name | continue
    let constants := stated.type.getUsedConstants
    unless isWritten whole name && constants.all env.contains do continue
    if known.contains (claimOf info) || known.contains (claimOf info (mirrored := true)) then continue
    known := known.insert (claimOf info)
    -- The name would tell a model which theorem of the library this is.
    let text ← runTerm base.state do
      addDecl (.axiomDecl { stated with name := `goal, isUnsafe := false })
      withOptions (·.setBool `pp.proofs true) (signature `goal)
    let task := s!"{header}\ntheorem {text}"
    let some goal ← try some <$> goalOf task catch _ => pure none | continue
    unless shapeOf (.thmInfo goal.stated) == shapeOf info do continue
    rows := rows.push <| Json.mkObj [("id", toJson name.toString), ("input", toJson task),
      ("family", toJson (" ".intercalate ((subjects env constants).toList.map toString)))]
  return toJson rows
