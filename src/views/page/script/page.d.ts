// The page's data, as `Page` in ../mod.rs serialises it.

type Estimate = { mean: number; low: number; high: number; pairs: number };
type Chart = { title: string; x: string; series: { name: string; points: [number, number][] }[] };
type Table = { title: string; question: "better" | "cost"; head: string[]; rows: (string | number)[][] };
type Cell = { author: string; team: string; change: number; shared: boolean };

type Snapshot = {
  version: number;
  stage: "earlier" | "current" | "waiting";
  verdict: string | null;
  base: string | null;
  gains: (Estimate & { team: string; adaptations: number; unmeasured: number; partial: number })[];
  matrix: Cell[];
  held: { teams: string[]; adaptations: number[] }[];
};

type Adaptation = {
  id: string;
  proposal: string;
  kind: string;
  files: string;
  authors: string[];
  scope: string;
  reason: string;
  state: string;
  standing: string;
  fates: string[];
  waits: string | null;
  may_veto: boolean;
  may_undo: boolean;
  diff: string | null;
  effects: (Estimate & { team: string; among: number })[];
  teams: string[];
  evidence: string[];
  outcomes: string[];
  comments: string[];
};

type Decision = {
  id: string;
  text: string;
  ruling: "open" | "approved" | "vetoed" | "outdated";
  diff: string | null;
  version: number | null;
  changes: { id: string; text: string }[];
};

type Page = {
  title: string;
  goal: string;
  role: string;
  notices: string[];
  charts: Chart[];
  tables: Table[];
  snapshots: Snapshot[];
  adaptations: Adaptation[];
  more: number;
  conflicts: string[];
  releases: Decision[];
};

type Child = Node | string | false | null;
