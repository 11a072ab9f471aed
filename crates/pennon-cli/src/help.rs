//! The whole command line: the flags that every verb takes, the list of verbs, and completions.

use std::ffi::OsString;
use std::io::{self, Write};

use clap::{Arg, ArgMatches, ColorChoice, CommandFactory, FromArgMatches, value_parser};
use clap_complete::Shell;

use crate::args::Command;
use crate::error::Result;
use crate::{advice, storage, terminal};

/// The verbs by job, in the order of the help.
const JOBS: [(&str, &[&str]); 7] = [
    ("In and out", &["import", "export"]),
    ("Read", &["scan", "take", "count", "search", "changes"]),
    ("Understand", &["info", "log", "inspect", "explain", "history"]),
    ("Change", &["delete", "update", "upsert", "column", "restore", "tag", "config", "metadata"]),
    ("Index", &["index"]),
    ("Keep tidy", &["compact", "recluster", "maintain", "cleanup", "verify"]),
    ("Set up", &["completions"]),
];

fn program() -> clap::Command {
    let color = (Arg::new("color").long("color").global(true).value_name("WHEN"))
        .value_parser(value_parser!(ColorChoice))
        .display_order(901)
        .help("Whether to use colour [default: on a terminal, unless NO_COLOR is set]");
    let program = Command::command().arg(storage::flag()).arg(color).max_term_width(120);
    let heading = *program.get_styles().get_header();
    let template = format!(
        "{{about}}\n\n{{usage-heading}} pennon <COMMAND> <TABLE> [OPTIONS]\n\n{}\
         {heading}Options:{heading:#}\n{{options}}{{after-help}}",
        verbs(&program),
    );
    program.help_template(template)
}

/// Each job with its verbs and what they do.
fn verbs(program: &clap::Command) -> String {
    const INDENT: usize = 15;
    let (heading, literal) =
        (program.get_styles().get_header(), program.get_styles().get_literal());
    let (room, mut text) = (terminal::width().unwrap_or(100), String::new());
    for (job, names) in JOBS {
        text += &format!("{heading}{job}:{heading:#}\n");
        for verb in names.iter().filter_map(|name| program.find_subcommand(name)) {
            text += &format!("  {literal}{:1$}{literal:#}", verb.get_name(), INDENT - 3);
            let (about, mut used) = (verb.get_about().unwrap_or_default().to_string(), INDENT - 1);
            for word in about.split(' ') {
                if used >= INDENT && used + 1 + word.len() > room {
                    used = INDENT - 1;
                    text += &format!("\n{:used$}", "");
                }
                text.extend([" ", word]);
                used += 1 + word.len();
            }
            text += "\n";
        }
        text += "\n";
    }
    text
}

/// The command. After help or wrong usage, this ends the process.
pub(crate) fn parse() -> (Command, ArgMatches) {
    let words: Vec<OsString> = std::env::args_os().collect();
    let colors = colors(&words);
    terminal::choose_colors(colors);
    let parsed = program().color(colors).try_get_matches_from(&words);
    let parsed = parsed.and_then(|matches| Ok((Command::from_arg_matches(&matches)?, matches)));
    parsed.unwrap_or_else(|error| {
        // clap repeats a wrong word as it is.
        let is_unsafe = |word: &OsString| word.to_string_lossy().contains(terminal::is_unsafe);
        if error.use_stderr() && words.iter().any(is_unsafe) {
            error.to_string().lines().for_each(terminal::say);
        } else {
            let _ = error.print();
        }
        if let Some(hint) = advice::for_usage(&error) {
            terminal::say(format_args!("hint: {hint}"));
        }
        std::process::exit(error.exit_code())
    })
}

/// The value of `--color`, which help and usage errors need before the line is parsed.
fn colors(words: &[OsString]) -> ColorChoice {
    let words: Vec<_> =
        words.iter().filter_map(|w| w.to_str()).take_while(|w| *w != "--").collect();
    let given = words.windows(2).rev().find_map(|pair| match pair {
        ["--color", when] => Some(*when),
        _ => pair[1].strip_prefix("--color="),
    });
    given.and_then(|when| when.parse().ok()).unwrap_or_default()
}

pub(crate) fn completions(shell: Shell) -> Result {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program(), "pennon", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The arguments of the program in a line of shell.
    fn arguments(line: &str) -> Vec<String> {
        let words = shlex::split(line).unwrap_or_else(|| panic!("bad quotes in {line}"));
        let words = words.into_iter().skip_while(|word| word != "pennon");
        words.take_while(|word| !["|", ">", "<", "&&", "||"].contains(&word.as_str())).collect()
    }

    fn check_examples(verb: &clap::Command, path: &[&str]) {
        let help = verb.get_after_help().unwrap_or_default().to_string();
        let lines = help.lines().skip_while(|line| !line.starts_with("Example"));
        let examples: Vec<_> = lines.filter(|line| line.starts_with("  ")).map(arguments).collect();
        let is_own = |words: &Vec<String>| words.iter().take(path.len()).eq(path);
        assert!(examples.iter().any(is_own), "{path:?} has no example");
        for words in examples {
            if let Err(error) = program().try_get_matches_from(&words) {
                panic!("{words:?}: {error}");
            }
        }
        for argument in verb.get_arguments() {
            assert!(argument.get_help().is_some(), "{path:?}: {} has no help", argument.get_id());
        }
        for inner in verb.get_subcommands() {
            check_examples(inner, &[path, &[inner.get_name()]].concat());
        }
    }

    #[test]
    fn every_verb_has_an_example_that_parses() {
        program().debug_assert();
        check_examples(&program(), &["pennon"]);
    }

    #[test]
    fn every_verb_has_a_job() {
        for verb in program().get_subcommands().map(clap::Command::get_name) {
            assert!(JOBS.iter().any(|(_, verbs)| verbs.contains(&verb)), "{verb}");
        }
    }
}
