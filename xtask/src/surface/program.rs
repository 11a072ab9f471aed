//! The program's verbs, arguments, flags and their values, from its help.

use super::Lines;
use crate::Result;
use crate::workspace::{Workspace, output};

pub(super) fn lines(workspace: &Workspace) -> Result<Lines> {
    let (mut lines, mut verbs) = (Lines::new(), vec![Vec::<String>::new()]);
    while let Some(verb) = verbs.pop() {
        let help =
            output(workspace.command(workspace.program("debug", "pennon")).args(&verb).arg("-h"))?;
        let name = [&["pennon".to_owned()], &verb[..]].concat().join(" ");
        for fact in facts(&help) {
            if fact.starts_with(char::is_lowercase) {
                verbs.push([&verb[..], std::slice::from_ref(&fact)].concat());
            }
            lines.insert(format!("{name} {fact}"));
        }
    }
    Ok(lines)
}

fn facts(help: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    for line in help.lines().take_while(|line| !line.starts_with("Example")) {
        let (text, indent) = (line.trim_start(), line.len() - line.trim_start().len());
        match (indent, entries.last_mut()) {
            (0, _) => {}
            (7.., Some(last)) => *last += &format!("  {text}"),
            _ => entries.push(text.into()),
        }
    }
    let (mut facts, mut place) = (Vec::new(), 0);
    for entry in &entries {
        let (head, rest) = entry.split_once("  ").unwrap_or((entry, ""));
        let head = match head.starts_with(['<', '[']) {
            true => {
                place += 1;
                format!("#{place} {head}")
            }
            false => head.into(),
        };
        let rest = Vec::from_iter(rest.split_whitespace()).join(" ");
        let values = rest.split_once("[possible values: ").and_then(|(_, it)| it.split_once(']'));
        let values = values.into_iter().flat_map(|(values, _)| values.split(", "));
        let spellings = Vec::from_iter(head.split(", "));
        facts.extend(values.map(|value| format!("{} = {value}", spellings[spellings.len() - 1])));
        facts.extend(spellings.into_iter().filter(|&it| it != "help").map(String::from));
    }
    facts
}
