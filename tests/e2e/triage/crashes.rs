//! SIGKILL, again and again, in the middle of one batch.

use std::assert_matches;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tollgate_fakes::repository::TestRepo;

use super::*;
use crate::support::Process;

/// Stands in front of the real git. It logs each call, and kills its worker at the one that `KILL_AT` describes:
/// before or after it, and the how-manieth of those that match a pattern. Git itself runs on, as after any crash.
const GIT: &str = r#"#!/bin/sh
echo "$*" >> "$HOME/calls"
IFS=: read -r when pattern count <<END
$KILL_AT
END
strike() { [ "$when" = "$1" ] && [ -n "$due" ] && mkdir "$HOME/killed-$WORKER" 2>/dev/null && kill -9 "$WORKER"; }
case "$*" in *"$pattern"*) [ "$(grep -c -e "$pattern" "$HOME/calls")" -ge "$count" ] && due=yes ;; esac
strike before
PATH=${PATH#*:} git "$@"
status=$?
strike after
exit $status
"#;

const PULL_REQUESTS: usize = 12;

struct Batch {
    sandbox: Sandbox,
    run: String,
    /// Heads whose review is recorded, and heads whose whole run is.
    reviewed: Vec<String>,
    finished: Vec<String>,
}

impl Batch {
    /// Runs a worker until it is killed, or else until it is idle. Says which.
    fn is_killed_at(&mut self, point: &str) -> bool {
        self.sandbox.write("calls", "");
        // If a restart waited for the dead worker's lease, this test would take an hour.
        let worker = self.sandbox.command(&["worker", "--until-idle", "--lease", "1h"]);
        let mut command = Command::new("sh");
        command.args(["-c", r#"WORKER=$$ exec "$0" "$@""#]).arg(worker.get_program()).args(worker.get_args());
        command.env_clear().envs(worker.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let ended =
            Process::start(command.env("KILL_AT", point).current_dir(self.sandbox.path("")), "").wait();
        assert_matches!(ended.code, None | Some(0), "{ended:#?}");
        self.check_that_nothing_recorded_ran_again();
        ended.code.is_none()
    }

    fn check_that_nothing_recorded_ran_again(&mut self) {
        for call in std::fs::read_to_string(self.sandbox.path("calls")).unwrap().lines() {
            let names = |heads: &[String]| heads.iter().any(|head| call.contains(head));
            let is_repeat = names(&self.finished)
                || (call.contains("--patch") && names(&self.reviewed))
                || (call.contains("--no-merged") && !self.reviewed.is_empty());
            assert!(!is_repeat, "git {call}");
        }
        let report = self.report();
        let heads = |wanted: fn(&Value) -> bool| {
            items(&report["pull_requests"])
                .filter(|pr| wanted(pr))
                .map(|pr| text(&pr["head"]).to_owned())
                .collect()
        };
        self.reviewed = heads(|pr| pr["diff_hash"].is_string());
        self.finished = heads(|pr| pr["status"] == "completed");
    }

    /// Kills may fall on one run so often that it is set aside. Resumes any such, and says whether there were any.
    fn resumes_some(&self) -> bool {
        let blocked = self.sandbox.json(&["runs", "--state", "blocked"]);
        for run in items(&blocked) {
            assert!(text(&run["latest_message"]).contains("workers in a row died"), "{run:#}");
            self.sandbox.ok(&["resume", text(&run["run_id"])]);
        }
        items(&blocked).next().is_some()
    }

    fn report(&self) -> Value {
        self.sandbox.json(&["report", &self.run])
    }
}

#[test]
fn a_batch_survives_sigkill_at_many_points_and_each_effect_happens_once() {
    let repo = TestRepo::default();
    for number in 0..PULL_REQUESTS {
        let text = if number % 2 == 0 { "clean\n" } else { "untidy \n" };
        repo.branch(&format!("pr-{number}"), &[(&format!("{number}.txt"), text)]);
    }
    let sandbox = Sandbox::new();
    std::fs::set_permissions(sandbox.write("bin/git", GIT), PermissionsExt::from_mode(0o755)).unwrap();
    let started = sandbox.json(&["triage", "--repo", repo.path.to_str().unwrap(), "--detach"]);
    let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
    let (sandbox, run) = (sandbox.env([("PATH", path)]), text(&started["run_id"]).to_owned());
    let mut batch = Batch { sandbox, run, reviewed: Vec::new(), finished: Vec::new() };

    for point in ["before::1", "after:--no-merged:1", "before:merge-base:1", "after:ls-tree:3"] {
        assert!(batch.is_killed_at(point), "{point}");
    }
    assert!(!batch.is_killed_at("never::1"));
    assert_eq!(batch.reviewed.len(), PULL_REQUESTS);
    approve_all(&batch.sandbox);

    // The worst moments: the ref has moved and nobody knows it, or the files are moving and the ref has not.
    let worst = ["after:update-ref:1", "before:read-tree:1", "before:update-ref:2", "after:read-tree:1"];
    let mut kills = 0;
    for round in 0.. {
        let anywhere = format!("{}::{}", ["before", "after"][round / 2 % 2], 1 + round * 5 % 17);
        let point = if round % 2 == 0 { worst[round / 2 % worst.len()] } else { &anywhere };
        if batch.is_killed_at(point) {
            kills += 1;
        } else if !batch.resumes_some() {
            break;
        }
    }
    assert!(kills >= 12, "only {kills} kills");

    let report = batch.report();
    assert_eq!(report["state"], "complete", "{report:#}");
    let actions: Vec<_> = items(&report["pull_requests"]).flat_map(|pr| items(&pr["actions"])).collect();
    assert_eq!(actions.len(), 3 * PULL_REQUESTS);
    assert!(
        actions.iter().all(|action| action["outcome"] == "done" && action["undo"].is_object()),
        "{report:#}"
    );
    let commits =
        |range: &[&str]| repo.git(&[&["rev-list", "--committer=Tollgate"], range].concat()).lines().count();
    assert_eq!([commits(&["notes/tollgate"]), commits(&["notes/tollgate-labels"])], [PULL_REQUESTS; 2]);
    assert_eq!([commits(&["main"]), commits(&["--branches", "^main"])], [PULL_REQUESTS / 2; 2]);
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
    repo.git(&["fsck", "--strict"]);
    assert_eq!(batch.sandbox.json(&["verify", "--all"])["runs"], PULL_REQUESTS + 1);
    for run in items(&report["pull_requests"]).chain([&report]) {
        batch.sandbox.ok(&["replay", text(&run["run_id"])]);
    }
}
