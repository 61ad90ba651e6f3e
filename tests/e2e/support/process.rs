//! A process that a test started, and what it printed.

use std::process::{Child, Command};

use serde_json::Value;
use tempfile::TempDir;

use super::eventually;

/// Dropping it kills it with SIGKILL.
pub struct Process {
    child: Child,
    streams: TempDir,
}

#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn start(command: &mut Command, stdin: &str) -> Self {
        let streams = TempDir::new().unwrap();
        let create = |name| std::fs::File::create(streams.path().join(name)).unwrap();
        std::fs::write(streams.path().join("stdin"), stdin).unwrap();
        command.stdin(std::fs::File::open(streams.path().join("stdin")).unwrap());
        let child = command.stdout(create("stdout")).stderr(create("stderr")).spawn().unwrap();
        Self { child, streams }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal such as `TERM`, `INT` or `STOP`.
    pub fn signal(&self, name: &str) {
        let kill = Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status();
        assert!(kill.unwrap().success());
    }

    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) {
        eventually(text, || self.printed("stderr").contains(text).then_some(()));
    }

    #[track_caller]
    pub fn wait(mut self) -> Finished {
        let code = eventually("the process to exit", || self.child.try_wait().unwrap()).code();
        Finished { code, stdout: self.printed("stdout"), stderr: self.printed("stderr") }
    }

    /// What it has written so far to `stdout` or `stderr`.
    pub fn printed(&self, stream: &str) -> String {
        String::from_utf8_lossy_owned(std::fs::read(self.streams.path().join(stream)).unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Finished {
    /// Its stdout, given that it exited 0.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// Its stderr, given that it exited 1.
    #[track_caller]
    pub fn refused(self) -> String {
        assert_eq!(self.code, Some(1), "{self:#?}");
        self.stderr
    }

    /// Its stdout as one JSON document, whatever its exit status.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}
