//! Runs `cachectl`.

use std::fs::File;
use std::io::Write;
use std::process::{Command, Output, Stdio};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::Value;

/// The program, with the options that reach one Redis.
pub(crate) struct Cachectl {
    url: String,
    options: String,
}

/// How a run has ended.
#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Cachectl {
    pub(crate) fn at(url: &str) -> Self {
        Self::with_options(url, "")
    }

    pub(crate) fn with_options(url: &str, options: &str) -> Self {
        Self {
            url: url.into(),
            options: options.into(),
        }
    }

    pub(crate) fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cachectl"));
        command
            .env_clear()
            .envs([("REDIS_URL", &*self.url), ("CACHE_NAMESPACE", "shop")])
            .args(
                self.options
                    .split_whitespace()
                    .chain(args.split_whitespace()),
            )
            .stdin(Stdio::null());
        command
    }

    pub(crate) fn run(&self, args: &str) -> Run {
        self.command(args).output().unwrap().into()
    }

    /// The output of a run that must succeed.
    #[track_caller]
    pub(crate) fn text(&self, args: &str) -> String {
        let run = self.run(args);
        assert_eq!(run.code, 0, "{args}: {run:?}");
        run.stdout
    }

    #[track_caller]
    pub(crate) fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{args} --json"))).unwrap()
    }

    /// The JSON of a run that must end with `code`, and say `words` on stderr.
    #[track_caller]
    pub(crate) fn fails(&self, args: &str, code: i32, words: &str) -> Value {
        let run = self.run(&format!("{args} --json"));
        assert!(
            run.code == code && run.stderr.contains(words),
            "{args}: {run:?}"
        );
        serde_json::from_str(&run.stdout).unwrap()
    }

    /// Runs it with a terminal as its input, on which the user types `answer`.
    pub(crate) fn on_terminal(&self, args: &str, answer: &str) -> Run {
        let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&keyboard)
            .and_then(|()| unlockpt(&keyboard))
            .unwrap();
        let path = ptsname(&keyboard, Vec::new()).unwrap();
        let terminal = rustix::fs::open(path, OFlags::RDWR | OFlags::NOCTTY, Mode::empty());
        let mut keyboard = File::from(keyboard);
        writeln!(keyboard, "{answer}").unwrap();
        self.command(args)
            .stdin(terminal.unwrap())
            .output()
            .unwrap()
            .into()
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code().expect("no signal has ended it"),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}
