//! The command line, as a script sees it.

mod answers;
#[cfg(unix)]
mod checkpoints;
mod contract;
#[cfg(feature = "mpi")]
mod distributed;
mod faults;
mod fields;
mod huge_values;
mod labels;
#[cfg(target_os = "linux")]
mod limits;
mod linear;
#[cfg(unix)]
mod manual;
#[cfg(feature = "mpi")]
#[path = "../ranks/mpirun.rs"]
mod mpirun;
mod paths;
mod report;
mod tables;
mod text;
mod upgrades;

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// A folder to run the command in.
struct Shell {
    folder: TempDir,
    variables: Vec<(&'static str, &'static str)>,
    /// Commands of `sh` that come first.
    prelude: Option<&'static str>,
}

/// A file of the larger data sets.
fn data(name: &str) -> String {
    format!("{}/{name}", std::env::var("GRADWELL_DATA").expect("GRADWELL_DATA names no folder"))
}

struct Outcome {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Shell {
    fn new() -> Self {
        let variables = vec![("GRADWELL_DEVICE", "cpu"), ("GRADWELL_CACHE", "cache")];
        Self { folder: TempDir::new().unwrap(), variables, prelude: None }
    }

    fn on_each_backend() -> [Self; 2] {
        ["cpu", "gpu"].map(|device| Self::new().with("GRADWELL_DEVICE", device))
    }

    #[cfg(unix)]
    fn after(self, prelude: &'static str) -> Self {
        Self { prelude: Some(prelude), ..self }
    }

    fn with(mut self, name: &'static str, value: &'static str) -> Self {
        self.variables.push((name, value));
        self
    }

    fn write(&self, name: &str, content: &str) {
        std::fs::write(self.folder.path().join(name), content).unwrap();
    }

    /// Writes a table from its header and rows.
    fn write_table(&self, name: &str, header: &str, rows: impl IntoIterator<Item = String>) {
        self.write(
            name,
            &rows.into_iter().fold(format!("{header}\n"), |text, row| text + &row + "\n"),
        );
    }

    fn copy_fixture(&self, fixture: &str, name: &str) {
        let from = format!("{}/tests/fixtures/{fixture}", env!("CARGO_MANIFEST_DIR"));
        std::fs::copy(from, self.folder.path().join(name)).unwrap();
    }

    fn read(&self, name: &str) -> Option<Vec<u8>> {
        std::fs::read(self.folder.path().join(name)).ok()
    }

    fn command(&self, arguments: &str) -> Command {
        let program = env!("CARGO_BIN_EXE_gradwell");
        let mut command = Command::new(self.prelude.map_or(program, |_| "sh"));
        if let Some(prelude) = self.prelude {
            command.args(["-c", &format!("{prelude}; exec \"$0\" \"$@\""), program]);
        }
        command.args(arguments.split_whitespace());
        command.envs(self.variables.clone()).current_dir(&self.folder);
        command
    }

    fn run(&self, arguments: &str) -> Outcome {
        self.command(arguments).into()
    }

    #[track_caller]
    fn ok(&self, arguments: &str) -> String {
        let Outcome { code, stdout, stderr } = self.run(arguments);
        assert_eq!(code, 0, "{arguments}: {stderr}");
        stdout
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{arguments} --json"))).unwrap()
    }

    #[track_caller]
    fn fails(&self, arguments: &str, wanted: i32, cause: &str) {
        self.run(arguments).assert_fails(wanted, cause);
    }
}

impl From<Command> for Outcome {
    fn from(mut command: Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), stdout, stderr }
    }
}

impl Outcome {
    #[track_caller]
    fn assert_fails(&self, wanted: i32, cause: &str) {
        let Self { code, stdout, stderr } = self;
        assert_eq!((*code, stdout.as_str()), (wanted, ""), "{stderr}");
        assert!(stderr.contains(cause), "{stderr}");
    }
}
