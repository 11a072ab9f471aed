//! The message for a column name that matches nothing.

/// Says that there is no column `name`, and lists the nearest of `known`.
pub fn unknown_column<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 3;
    let wanted = name.to_lowercase();
    let mut scored: Vec<(f64, &str)> = known
        .into_iter()
        .map(|other| (strsim::jaro_winkler(&wanted, &other.to_lowercase()), other))
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let nearest: Vec<String> =
        scored.iter().take(LISTED).map(|(_, other)| format!("{other:?}")).collect();
    match nearest.len() {
        0 => format!("no column named {name:?}"),
        1 => format!("no column named {name:?}; the nearest is {}", nearest[0]),
        _ => format!("no column named {name:?}; the nearest are {}", nearest.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn lists_the_nearest_names_first() {
        let known = ["year", "arr_delay", "dest", "Dep_Delay", "dep_time"];
        assert_eq!(
            super::unknown_column("dep_dealy", known),
            r#"no column named "dep_dealy"; the nearest are "Dep_Delay", "dep_time", "arr_delay""#
        );
    }
}
