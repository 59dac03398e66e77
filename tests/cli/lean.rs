//! The `lean` judge, the prover, its evolver and the library's tools, with the real Lean.

use std::sync::Arc;

use node::{
    lean::{Lean, Library},
    work::Shell,
};
use serde_json::json;

use crate::{hosts::run_client, support::Project};

fn template() -> Project {
    let project = Project::empty();
    project.text("init --template lean-collab");
    project
}

#[test]
fn without_lean_the_error_says_how_to_get_it() {
    let project = template();
    for command in ["check", "mcp --lean"] {
        let output =
            project.command(command).env("PATH", project.path("nothing")).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("put Lean 4 on the PATH"));
    }
}

#[test]
#[ignore = "needs Lean 4"]
fn only_a_proof_of_the_stated_theorem_is_right() {
    const TRUE: &str = "theorem t (a b : Nat) : a + b = b + a";
    const FALSE: &str = "def f (n : Nat) := n\ntheorem t (a : Nat) : f a = a + 1 := by sorry";
    const INDEXED: &str = "theorem t (xs : List Nat) (h : 1 < xs.length) : xs[0] ≤ xs[0]";
    const MATCHING: &str = "theorem t (n : Nat) : (match n with | 0 => False | _ + 1 => False)";
    const REDEFINED: &str = "def t.match_1.{u} (motive : Nat → Sort u) (n : Nat) (a : Unit → motive 0) \
        (b : (k : Nat) → motive (k + 1)) : Prop := True\n\
        theorem t (n : Nat) : t.match_1 (fun _ => Prop) n (fun _ => False) (fun _ => False) := trivial";
    let answers = [
        (TRUE, "by omega", true),
        (TRUE, "intros\nomega", true),
        (TRUE, "Nat.add_comm a b", true),
        (TRUE, "Here:\n```lean\nby\n  exact swap a b\n```", true),
        (
            TRUE,
            "theorem u (a b : Nat) : a + b = b + a := by omega\ntheorem t (x y : Nat) : x + y = y + x := u x y",
            true,
        ),
        ("axiom given : 1 = 2\ntheorem t : 2 = 1", "given.symm", true),
        ("theorem t : ∀ n : Nat, 0 + n = n", "| 0 => rfl\n| n + 1 => by omega", true),
        ("theorem swap (a b : Nat) : a * b = b * a", "Nat.mul_comm a b", true),
        (INDEXED, "by have := indexed xs h; omega", true),
        (MATCHING, REDEFINED, false),
        (TRUE, "by sorry", false),
        (TRUE, "by admit", false),
        (TRUE, "by omega\naxiom unused : False", false),
        (TRUE, "by omega\n#exit", false),
        (TRUE, "by omega (", false),
        (TRUE, "", false),
        ("theorem t : 2 + 2 = 4", "by native_decide", false),
        (FALSE, "sorryAx _ false", false),
        (FALSE, "axiom h : False\ntheorem t (a : Nat) : f a = a + 1 := h.elim", false),
        (FALSE, "assumed.elim", false),
        (FALSE, "unproved.elim", false),
        (FALSE, "theorem t (a : Nat) : f a = a := rfl", false),
        (FALSE, "theorem other : True := trivial", false),
        (FALSE, "theorem t (h : False) (a : Nat) : f a = a + 1 := h.elim", false),
        (
            FALSE,
            "local instance : Add Nat := ⟨fun a _ => a⟩\ntheorem t (a : Nat) : f a = a + 1 := rfl",
            false,
        ),
        (
            FALSE,
            "namespace N\ndef f (n : Nat) := n + 1\ntheorem _root_.t (a : Nat) : f a = a + 1 := rfl",
            false,
        ),
        (FALSE, "#eval IO.FS.writeFile \"ran\" \"\"\ntheorem t : True := trivial", false),
    ];
    let project = template();
    let library = "\ntheorem swap (a b : Nat) : a + b = b + a := by omega\n\n\
                   theorem indexed (xs : List Nat) (h : 1 < xs.length) : xs[0] = xs[0] := rfl\n\n\
                   axiom assumed : False\n\ntheorem unproved : False := sorry\n";
    project.append("harness/lemmas.lean", library);
    let mut rows = String::new();
    for (at, (theorem, answer, _)) in answers.iter().enumerate() {
        project.write(&format!("answers/{at}"), answer);
        rows += &format!(
            "{}\n",
            json!({"id": format!("n{at}"), "input": format!("-- {at}\n{theorem}")})
        );
    }
    project.write("tasks.jsonl", rows);
    project.write("agent.sh", r#"cat "answers/$(sed 's/.*"id":"n\([0-9]*\)".*/\1/')""#);
    let config =
        project.read("evolvenet.toml").replace("kind = \"prover\"", "command = \"sh agent.sh\"");
    let scored = project.write("evolvenet.toml", config).json("eval");
    let wrong = scored["wrong"].as_array().unwrap();
    for (at, (theorem, answer, is_right)) in answers.iter().enumerate() {
        assert_eq!(!wrong.contains(&json!(format!("n{at}"))), *is_right, "{theorem}: {answer}");
    }
    assert_eq!(scored["errors"], 0, "{scored}");
    assert!(!project.path("ran").exists());
}

#[test]
#[ignore = "needs Lean 4"]
fn the_template_learns_tactics_and_lemmas() {
    let project = template();
    assert_eq!(project.json("evolve")["verdict"], "gain");
    project.text("deploy");
    assert!(project.read("harness/tactics.md").contains("induction $variable"));
    assert!(project.read("harness/lemmas.lean").contains("theorem lemma_"));
}

#[test]
#[ignore = "needs Lean 4"]
fn a_placeholder_stands_for_the_imported_theorems_that_fit() {
    let project = template();
    let proves = |script: &str, statement: &str| {
        let task = json!({"input": format!("theorem t (a b : Nat) : {statement}")});
        project.write("harness/tactics.md", format!("- `{script}`\n"));
        project.write("tasks.jsonl", format!("{task}\n")).json("eval")["score"] == 1.0
    };
    assert!(proves("apply $theorem", "Nat.gcd a b ∣ a"));
    assert!(proves("rw [$rewrite]", "Nat.gcd a b + 1 = Nat.gcd b a + 1"));
    assert!(proves("cases b <;> simp only [$steps] <;> omega", "a * (b + 1) = a + a * b"));
    assert!(!proves("apply $theorem", "a ∣ Nat.gcd a b"));
}

#[test]
#[ignore = "needs Lean 4"]
fn lean_that_can_run_code_is_neither_tried_nor_run_before_approval() {
    let project = template();
    let eval = format!("#eval IO.FS.writeFile {:?} \"\"", project.path("ran"));
    let script = "by_elab (do IO.FS.writeFile \"ran\" \"\"; pure default)";
    project.write("added.lean", eval).write("added.md", format!("- `exact {script}`\n"));
    project.write(
        "propose.sh",
        "cat added.lean >> $EVOLVENET_HARNESS/lemmas.lean; cat added.md >> $EVOLVENET_HARNESS/tactics.md",
    );
    let config =
        project.read("evolvenet.toml").replace("kind = \"lemmas\"", "command = \"sh propose.sh\"");
    project.write(
        "tasks.jsonl",
        String::from_iter((0..12).map(|n| {
            format!("{}\n", json!({"input": format!("import Lean\ntheorem t : {n} < 0")}))
        })),
    );
    project.write("evolvenet.toml", config).text("evolve");
    assert!(project.text("review").contains("with which Lean can run code"));
    project.append("harness/tactics.md", &project.read("added.md")).text("eval");
    assert!(!project.path("ran").exists());
}

#[test]
#[ignore = "needs Lean 4, and the package mcp in the environment of $EVOLVENET_PYTHON"]
fn two_agents_check_search_and_add_to_one_library() {
    let project = template();
    run_client("lean_client.py", &[&project]);
    assert_eq!(project.read("harness/lemmas.lean").matches("theorem thrice").count(), 1);
}

#[test]
#[ignore = "needs Lean 4"]
fn a_task_from_a_module_cannot_cite_its_own_theorem() {
    let lean = Lean::new(Arc::new(Shell::new(".".into(), None)));
    let (harness, tasks) = (Default::default(), lean.tasks_from("Init.Data.Nat.Lemmas", 1, 20));
    let (library, tasks) = (Library::of(&harness), tasks.unwrap().unwrap());
    assert_eq!(tasks.len(), 20);
    for task in tasks {
        let (own, citing) =
            (task.input.as_str().unwrap(), format!("by apply {} <;> assumption", task.id));
        let (_, statement) = own.split_once("\n\n").unwrap();
        assert!(
            lean.check(own, &library, &citing).unwrap().is_err_and(|why| why.contains("Unknown"))
        );
        assert!(lean.check(statement, &library, &citing).unwrap().is_ok(), "{}", task.id);
    }
}

#[test]
#[ignore = "needs Lean 4"]
fn a_theorem_that_the_imports_state_in_another_order_is_no_task() {
    let lean = Lean::new(Arc::new(Shell::new(".".into(), None)));
    let tasks = lean.tasks_from("Init.Data.Nat.Lemmas", 1, 1000).unwrap().unwrap();
    let has = |name: &str| tasks.iter().any(|task| task.id == name);
    assert!(has("Nat.add_add_add_comm"));
    // The imports have these as `eq_of_mul_eq_mul_left` and, mirrored, `add_one_le_iff`.
    assert!(!has("Nat.mul_left_cancel") && !has("Nat.lt_iff_add_one_le"));
}
