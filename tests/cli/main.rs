//! The command line, as a script sees it.

mod contract;
mod faults;
mod linear;

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// A folder to run the command in.
struct Shell {
    folder: TempDir,
    variables: Vec<(&'static str, &'static str)>,
}

struct Outcome {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Shell {
    fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), variables: vec![("GRADWELL_DEVICE", "cpu")] }
    }

    fn with(mut self, name: &'static str, value: &'static str) -> Self {
        self.variables.push((name, value));
        self
    }

    fn write(&self, name: &str, content: &str) {
        std::fs::write(self.folder.path().join(name), content).unwrap();
    }

    fn read(&self, name: &str) -> Option<Vec<u8>> {
        std::fs::read(self.folder.path().join(name)).ok()
    }

    fn run(&self, arguments: &str) -> Outcome {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gradwell"));
        command
            .args(arguments.split_whitespace())
            .envs(self.variables.clone())
            .current_dir(&self.folder);
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { code: output.status.code().unwrap(), stdout, stderr }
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
        let Outcome { code, stdout, stderr } = self.run(arguments);
        assert_eq!((code, stdout.as_str()), (wanted, ""), "{arguments}: {stderr}");
        assert!(stderr.contains(cause), "{arguments}: {stderr}");
    }
}
