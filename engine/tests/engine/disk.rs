//! A store on a disk that is full or read-only, or in a file that is damaged.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use tollgate_engine::*;
use tollgate_fakes::postgres::{Cluster, database};

use crate::support::*;

const ECHO: Activity<String, String> = Activity::idempotent("echo");
const RELAY: Workflow<String, String> = Workflow::new("relay");

fn code() -> Registry {
    let relay = async |ctx: Context, text: String| ctx.call(ECHO, &text).await;
    Registry::new().workflow(RELAY, relay).activity(ECHO, async |_, text| Ok(text))
}

/// A small file system of its own, in a temporary folder.
struct Disk(tempfile::TempDir);

impl Disk {
    /// `None` where this user may not mount one.
    fn new() -> Option<Self> {
        let disk = Self(tempfile::tempdir().unwrap());
        let is_mounted = disk.run("mount", "-t tmpfs -o size=4m tmpfs");
        if !is_mounted {
            // Unlike `eprintln!`, this gets past the test harness's capture.
            _ = writeln!(
                std::io::stderr(),
                "skipped a test of a faulty disk: a tmpfs cannot be mounted here"
            );
        }
        is_mounted.then_some(disk)
    }

    fn run(&self, program: &str, options: &str) -> bool {
        let output = Command::new(program).args(options.split(' ')).arg(self.0.path()).output();
        output.is_ok_and(|output| output.status.success())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.run("umount", "-l");
    }
}

/// Checks that each run ends with its input, and that the store verifies.
async fn finish(client: &Client, runs: &[RunId], text: &str) -> Result<()> {
    for run in runs {
        assert_eq!(client.result::<String>(*run).await?, text);
    }
    let audit = client.verify_all().await?;
    assert!(audit.ok && audit.runs == runs.len() as u64, "{audit:?}");
    Ok(())
}

/// Fills the disk under the store at `location` while it has work, and then makes room.
async fn fills_up(disk: &Disk, location: &str, cause: &str) -> Result<()> {
    let store = Store::open(location).await?;
    let worker = Worker::start(&store, code()).await?;
    let (client, text, mut runs) = (Client::new(&store), "x".repeat(1500), Vec::new());
    runs.push(client.start(RELAY, &text).await?.id());
    fs::write(disk.path("spare"), vec![1; 256 << 10]).unwrap();
    assert!(fs::write(disk.path("ballast"), vec![1; 4 << 20]).is_err());
    fs::remove_file(disk.path("spare")).unwrap();
    let refusal = loop {
        match client.start(RELAY, &text).await {
            Ok(run) => runs.push(run.id()),
            refusal => break refusal,
        }
    };
    refused(refusal, ErrorCode::StoreUnavailable, cause);
    client.status(runs[0]).await?;

    fs::remove_file(disk.path("ballast")).unwrap();
    runs.push(client.start(RELAY, &text).await?.id());
    finish(&client, &runs, &text).await?;
    worker.shutdown().await
}

#[tokio::test]
async fn a_full_disk_is_named_loses_nothing_and_work_goes_on_once_there_is_room() -> Result<()> {
    let Some(disk) = Disk::new() else { return Ok(()) };
    fills_up(&disk, &disk.path("store.db"), "disk is full").await
}

#[tokio::test]
async fn a_full_disk_under_postgres_is_named_and_loses_nothing() -> Result<()> {
    let Some((disk, cluster)) = Disk::new().and_then(|disk| Some((disk, Cluster::new(&[])?))) else {
        return Ok(());
    };
    let owner = fs::metadata(cluster.write("owner", "")).unwrap().uid();
    std::os::unix::fs::chown(disk.path(""), Some(owner), None).unwrap();
    cluster.sql(&format!("CREATE TABLESPACE small LOCATION '{}'", disk.path("")));
    cluster.sql("ALTER DATABASE postgres SET default_tablespace = small");
    fills_up(&disk, &cluster.url(), "No space left on device").await
}

#[tokio::test]
async fn a_database_that_turns_read_only_is_named_and_its_worker_goes_on_afterwards() -> Result<()> {
    let Some(database) = database() else { return Ok(()) };
    let (store, name) = (Store::open(database.url()).await?, database.sql("SELECT current_database()"));
    let read_only = |value| {
        let change = format!("ALTER DATABASE {name} SET default_transaction_read_only = {value}");
        database.sql(&format!("BEGIN READ WRITE; {change}; COMMIT"));
    };
    let (worker, client) = (Worker::start(&store, code()).await?, Client::new(&store));
    let start = async |key: &str| client.start_with(RELAY, &"kept".into(), Start::new().key(key)).await;
    let before = start("before").await?.id();
    read_only("on");
    // The setting reaches only new connections.
    let disconnect = format!(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}' AND pid <> pg_backend_pid()"
    );
    until(async || {
        database.sql(&disconnect);
        _ = client.status(before).await;
        Ok(start("after").await.is_err_and(|error| error.message().contains("read-only")))
    })
    .await?;

    read_only("off");
    database.sql(&disconnect);
    until(async || Ok(start("after").await.is_ok())).await?;
    finish(&client, &[before, start("after").await?.id()], "kept").await?;
    worker.shutdown().await
}

#[tokio::test]
async fn a_read_only_disk_is_named_and_its_runs_go_on_once_it_can_be_written() -> Result<()> {
    let Some(disk) = Disk::new() else { return Ok(()) };
    let path = disk.path("store.db");
    let run = Client::new(&Store::open(&path).await?).start(RELAY, &"kept".into()).await?.id();
    // It is refused until the store's last connection has closed.
    until(async || Ok(disk.run("mount", "-o remount,ro"))).await?;
    refused(Store::open(&path).await, ErrorCode::StoreUnavailable, "Read-only");

    assert!(disk.run("mount", "-o remount,rw"));
    let worker = Worker::start(&Store::open(&path).await?, code()).await?;
    finish(&worker.client(), &[run], "kept").await
}

#[tokio::test]
async fn what_a_read_only_file_left_beside_it_is_writable_once_the_file_is() -> Result<()> {
    let rig = Rig::sqlite().await;
    Client::new(&rig.store).start(RELAY, &"kept".into()).await?;
    let left = ["-wal", "-shm"].map(|suffix| format!("{}{suffix}", rig.location));
    left.iter().for_each(|file| fs::set_permissions(file, fs::Permissions::from_mode(0o400)).unwrap());
    Store::open(&rig.location).await?;
    assert_eq!(left.map(|file| fs::metadata(file).unwrap().mode() & 0o777), [0o600; 2]);
    Ok(())
}

#[tokio::test]
async fn a_file_with_any_page_overwritten_or_cut_short_never_verifies() -> Result<()> {
    const PAGE: usize = 8192;
    let mut rig = Rig::sqlite().await;
    rig.deploy(code()).await?;
    let run = rig.start(RELAY, &"x".repeat(10_000)).await?;
    rig.settles(run, RunState::Complete).await?;
    let copy = format!("{}.copy", rig.location);
    rig.store.backup(&copy).await?;
    let sound = fs::read(copy).unwrap();
    let verify = async |name: String, bytes: &[u8]| {
        let path = format!("{}.{name}", rig.location);
        fs::write(&path, bytes).unwrap();
        Client::new(&Store::open_existing(&path).await?).verify_all().await
    };
    assert!(verify("sound".into(), &sound).await?.ok);

    let mut files = vec![sound[..sound.len() / 2].to_vec(), sound[..sound.len() - PAGE].to_vec()];
    for page in 0..sound.len() / PAGE {
        files.push(sound.clone());
        files.last_mut().unwrap()[page * PAGE..][..PAGE].fill(0xa5);
    }
    for (number, file) in files.iter().enumerate() {
        match verify(number.to_string(), file).await {
            Ok(audit) => assert!(!audit.ok, "file {number} verifies"),
            Err(error) => {
                let causes = ["malformed", "damaged", "not a database"];
                assert!(causes.iter().any(|cause| error.message().contains(cause)), "file {number}: {error}");
            }
        }
    }
    Ok(())
}
