//! The items of the published crates, from their documentation, which resolves re-exports.

use std::fs;
use std::path::Path;

use super::Lines;
use crate::Result;
use crate::workspace::Workspace;

/// What follows on a page is true of nearly every type.
const BLANKETS: &str = "id=\"blanket-implementations\"";
/// Nobody can name these, or relies on them.
const UNSTABLE: [&str; 5] = ["Freeze", "UnwindSafe", "Unpin", "StructuralPartialEq", "impl !"];

pub(super) fn lines(workspace: &Workspace) -> Result<Lines> {
    let mut lines = Lines::new();
    for name in workspace.published.iter().filter(|name| *name != "pennon-cli") {
        let name = name.replace('-', "_");
        let folder = workspace.target.join("doc").join(&name);
        let all = fs::read_to_string(folder.join("all.html"))?;
        let items = between(&all, "<ul class=\"all-items\">", "</ul>")
            .flat_map(|list| between(list, "href=\"", "\""));
        for page in items {
            let (module, file) = page.rsplit_once('/').unwrap_or(("", page));
            let item = file.split('.').nth(1).unwrap_or(file);
            let path = [&name, module, item].into_iter().filter(|it| !it.is_empty());
            let path = Vec::from_iter(path).join("/").replace('/', "::");
            lines
                .extend(declarations(&folder.join(page))?.iter().map(|it| format!("{path}: {it}")));
        }
    }
    Ok(lines)
}

fn declarations(page: &Path) -> Result<Vec<String>> {
    let page = fs::read_to_string(page)?;
    let page = page.split(BLANKETS).next().unwrap_or_default();
    // The methods of a trait's implementations, and of a target of `Deref`, are not the item's.
    let others = [
        "id=\"deref-methods",
        "id=\"trait-implementations",
        "id=\"implementors",
        "id=\"foreign-impls",
    ];
    let own = &page[..others.iter().filter_map(|it| page.find(it)).min().unwrap_or(page.len())];
    let whole = between(own, "<pre class=\"rust item-decl\">", "</pre>").map(text);
    let mut found =
        Vec::from_iter(whole.map(|it| it.split(" {").next().unwrap_or_default().into()));
    found.extend(between(page, "<h3 class=\"code-header\">", "</h3>").map(text));
    found.extend(between(own, "<h4 class=\"code-header\">", "</h4>").map(text));
    let fields = between(own, "class=\"structfield section-header\">", "</span>");
    found.extend(fields.map(|field| text(field).replace('§', "")));
    found.retain(|line| {
        !UNSTABLE.iter().any(|name| line.starts_with("impl") && line.contains(name))
    });
    Ok(found)
}

fn between<'a>(html: &'a str, start: &'a str, end: &'a str) -> impl Iterator<Item = &'a str> {
    html.split(start).skip(1).filter_map(move |rest| Some(rest.split_once(end)?.0))
}

/// Without tags, and on one line.
fn text(html: &str) -> String {
    let html = html.replace("<div class=\"where\">", " ");
    let plain =
        String::from_iter(html.split('<').map(|part| part.split_once('>').map_or(part, |it| it.1)));
    let plain =
        plain.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").replace('ⓘ', "");
    Vec::from_iter(plain.split_whitespace()).join(" ").replace("( ", "(").replace(", )", ")")
}
