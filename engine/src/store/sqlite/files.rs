//! The files of a SQLite store: the database, and beside it a folder of locks.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use crate::WorkerId;

/// The folder of the default store, which git should ignore.
const DEFAULT_FOLDER: &str = ".tollgate";

pub(super) struct Files {
    /// With links resolved, so that every process finds the same locks.
    pub database: PathBuf,
    pub locks: PathBuf,
}

/// Held for as long as a worker lives. The operating system lets go of it if the process dies.
struct Mark {
    path: PathBuf,
    _file: File,
}

impl Drop for Mark {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

impl Files {
    pub fn find(path: &Path) -> io::Result<Self> {
        let database = path.canonicalize()?;
        let beside = |suffix| {
            let mut path = database.clone().into_os_string();
            path.push(suffix);
            PathBuf::from(path)
        };
        // Opening a read-only database leaves these behind read-only, and they would keep it so for good.
        let mode = database.metadata()?.permissions();
        for file in ["-wal", "-shm"].map(beside) {
            if !mode.readonly() && file.metadata().is_ok_and(|found| found.permissions().readonly()) {
                _ = fs::set_permissions(file, mode.clone());
            }
        }
        let locks = beside("-locks");
        Ok(Self { database, locks })
    }

    /// Makes the database's file, readable by its owner only, unless it exists.
    pub fn create(path: &Path) -> io::Result<()> {
        if let Some(folder) = path.parent().filter(|folder| !folder.is_empty()) {
            private_folder(folder)?;
            if folder.ends_with(DEFAULT_FOLDER) && !folder.join(".gitignore").exists() {
                fs::write(folder.join(".gitignore"), "*\n")?;
            }
        }
        // Closing any handle on a database drops this process's SQLite locks on it, so an existing file stays shut.
        match private_file().create_new(true).open(path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        }
    }

    /// Waits for this process's turn to set the database up. SQLite cannot queue for the switch to WAL.
    pub fn lock_setup(&self) -> io::Result<File> {
        self.lock("setup")
    }

    pub fn mark_alive(&self, worker: WorkerId) -> io::Result<Box<dyn Send + Sync>> {
        let name = worker.to_string();
        Ok(Box::new(Mark { _file: self.lock(&name)?, path: self.locks.join(name) }))
    }

    pub fn is_dead(&self, worker: WorkerId) -> bool {
        let path = self.locks.join(worker.to_string());
        match File::open(&path) {
            Ok(file) => file.try_lock().is_ok() && fs::remove_file(path).is_ok(),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }

    fn lock(&self, name: &str) -> io::Result<File> {
        private_folder(&self.locks)?;
        let file = private_file().create(true).open(self.locks.join(name))?;
        file.lock()?;
        Ok(file)
    }
}

pub(crate) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

pub(crate) fn private_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}
