//! `demo`: triage on a sample repository that it makes.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::Args;

use super::{report, triage};
use crate::activities::forge::GitForge;
use crate::cli::text::quoted;
use crate::cli::{Failure, Outcome, Session};
use crate::workflows::triage::Triage;

/// The sample's commits: the branch, the message, and each file's new text. All start from the first.
type Commit = (&'static str, &'static str, &'static [(&'static str, &'static str)]);
const SAMPLE: [Commit; 5] = [
    (
        "main",
        "Add a greeter",
        &[
            ("README.md", "# Greeter\n\nSays helo.\n"),
            ("greet.py", "def greet(name):\n    return f\"Hello, {name}\"\n"),
            ("auth.py", "def may_greet(user):\n    return user.is_signed_in\n"),
            (
                "test_greet.py",
                "from greet import greet\n\ndef test_greet():\n    assert greet(\"A\") == \"Hello, A\"\n",
            ),
        ],
    ),
    ("fix-typo", "Fix a typo in the README", &[("README.md", "# Greeter\n\nSays hello.\n")]),
    (
        "add-farewell",
        "Add a farewell",
        &[("farewell.py", "def farewell(name):  \n    return f\"Goodbye, {name}\"\n")],
    ),
    ("skip-sign-in", "Let everyone greet", &[("auth.py", "def may_greet(user):\n    return True\n")]),
    ("drop-test", "Drop a slow test", &[("test_greet.py", "from greet import greet\n")]),
];

/// Make a sample git repository, triage it, and stop at the gates
#[derive(Args)]
pub struct Demo {
    /// Show a governed agent on a scripted model instead
    #[arg(long)]
    agent: bool,
}

impl Demo {
    pub async fn run(self, session: &Session) -> Outcome {
        if self.agent {
            return super::agent::demo(session).await;
        }
        let out = &session.out;
        // The store comes first, since that is what hides its folder from git.
        session.client_or_create().await?;
        let folder = make_sample(session.folder())
            .map_err(|error| Failure::invalid(format_args!("cannot make the sample repository: {error}")))?;
        let repository = GitForge::locate(&folder).await.map_err(Failure::invalid)?;
        let batch = triage::work_on(session, &Triage::new(repository)).await?;
        out.answer(&batch, || {
            report::print_table(out, &batch);
            out.line("Nothing has been written: every action waits at a gate, with no process running.");
            let run = batch.run_id.short();
            out.next("1. See what is proposed", format_args!("gates --run {run}"));
            let mut actions = batch.pull_requests.iter().flat_map(|pr| &pr.actions);
            if let Some(gate) =
                actions.find(|action| action.name == "merge_pr").and_then(|merge| merge.gate_id)
            {
                out.next("2. Approve the merge of fix-typo", format_args!("approve {}", gate.short()));
            }
            out.next("3. Carry it out, in a new process", "worker --until-idle");
            out.next("4. See what was done, and how to undo it", format_args!("report {run}"));
            out.next("5. Check the audit", "verify --all");
            out.line(format_args!(
                "6. See the merge: git -C {} log --graph",
                quoted(&folder.to_string_lossy())
            ));
        });
        Ok(())
    }
}

/// Each demo gets a new repository, so that it never deletes or depends on what an earlier one left.
fn make_sample(parent: &Path) -> io::Result<PathBuf> {
    std::fs::create_dir_all(parent)?;
    let mut number = 1;
    let folder = loop {
        let folder = parent.join(format!("demo-{number}"));
        match std::fs::create_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            made => break made.map(|()| folder)?,
        }
    };
    let data = |text: &str| format!("data {}\n{text}\n", text.len());
    let mut commits = String::new();
    for (branch, message, files) in SAMPLE {
        commits +=
            &format!("commit refs/heads/{branch}\ncommitter contributor <contributor@example.com> now\n");
        commits += &data(message);
        if branch != "main" {
            commits += "from refs/heads/main\n";
        }
        commits.extend(files.iter().map(|(path, text)| format!("M 100644 inline {path}\n{}", data(text))));
    }
    git(&folder, &["init", "--quiet", "--initial-branch=main"], "")?;
    git(&folder, &["fast-import", "--quiet", "--date-format=now"], &commits)?;
    git(&folder, &["reset", "--quiet", "--hard"], "")?;
    Ok(folder)
}

/// Runs git without the user's environment, where `GIT_DIR` could aim it at a real repository.
fn git(folder: &Path, args: &[&str], input: &str) -> io::Result<()> {
    let mut git = Command::new("git");
    git.args(args).current_dir(folder).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    let mut git =
        git.stdin(Stdio::piped()).spawn().map_err(|error| io::Error::other(format!("git: {error}")))?;
    git.stdin.take().expect("standard input is piped").write_all(input.as_bytes())?;
    git.wait()?.success().ok_or_else(|| io::Error::other(format!("git {} failed", args[0])))
}
