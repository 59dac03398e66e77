/-! Finding the imported theorems that a tactic can use on a goal as it stands. -/

/-- How many fitting theorems of each kind a goal is given, and how many are tested to find them. -/
def fitting := 6
def tested := 200

/-- Each way to use a theorem: by its conclusion, or by either side if that is an equation. -/
def usesOf (base : Loaded) : M (Array Use) := do
  if let some known := (← cache).uses[base.id]? then return known
  let mut uses := #[]
  for (name, constants) in ← indexOf base do
    let some stated := base.state.env.find? name | continue
    let conclusion := stated.type.getForallBody
    let sides := (conclusion.eq?.map (·.2) <|> conclusion.iff?).toList.flatMap fun (left, right) =>
      [(left, Way.forwards), (right, .backwards)]
    for (pattern, way) in (conclusion, .whole) :: sides do
      let needs := pattern.getUsedConstants
      if pattern.getAppFn.isConst && !(subjects base.state.env needs).isEmpty then
        uses := uses.push { name, way, needs, constants }
  remember fun c => { c with uses := c.uses.insert base.id uses }
  return uses

/-- Whether `apply` accepts it, or `rw` makes a change that leaves nothing to be guessed. -/
def Use.fits (use : Use) (target : Expr) : MetaM Bool := withoutModifyingState do
  let (goal, proof) := ((← mkFreshExprMVar target).mvarId!, ← mkConstWithFreshMVarLevels use.name)
  let run : MetaM Bool := do
    if use.way == .whole then return (← observing? (withReducible (goal.apply proof))).isSome
    let new ← instantiateMVars (← goal.rewrite target proof (use.way == .backwards)).eNew
    return new != target && !new.hasExprMVar
  tryCatchRuntimeEx (withCurrHeartbeats run) fun _ => return false

/-- The theorems to apply to a goal, and those to rewrite it with. First come those that match most
of it, and bring in least that it lacks. -/
def fittingTheorems (goal : Goal) : M (Array String × Array String) := do
  let mentioned := goal.stated.type.getUsedConstants
  let count (constants : Array Name) : Int := (subjects goal.before.state.env constants).size
  let rank (use : Use) := 2 * (count (use.constants.filter (!mentioned.contains ·)) - count use.needs)
    + if use.way == .backwards then 1 else 0
  let possible := (← usesOf goal.before).filter (·.needs.all mentioned.contains)
  let ranked := (possible.map fun use => (rank use, use)).qsort fun a b =>
    a.1 < b.1 || a.1 == b.1 && a.2.name.lt b.2.name
  let (applied, rewrites) := (ranked.map (·.2)).partition (·.way == .whole)
  runTerm goal.before.state <| withGoal goal fun _ target => do
    let best (uses : Array Use) : MetaM (Array String) := do
      let mut found := #[]
      for use in uses.take tested do
        if found.size == fitting then break
        if ← use.fits target then
          found := found.push s!"{if use.way == .backwards then "← " else ""}{use.name}"
      return found
    return (← best applied, ← best rewrites)
