//! Draws a graph down the margin, as `git log --graph` does: each node above its parents.

/// A graph that needs more lanes than this is not drawn.
const MOST_LANES: usize = 8;

/// The margins beside one node. They are as wide as each other.
pub(super) struct Margins {
    /// That of its first line.
    pub node: String,
    /// That of its further lines.
    pub beside: String,
    /// A line after those, if its edges have to turn.
    pub turn: Option<String>,
}

/// The margins of the nodes from the last to the first. A node's parents come before it.
pub(super) fn draw(parents: &[Vec<usize>]) -> Option<Vec<Margins>> {
    // The node that each lane leads down to.
    let mut lanes = [None; MOST_LANES];
    let (mut rows, mut used) = (Vec::new(), 0);
    for (node, parents) in parents.iter().enumerate().rev() {
        let find = |lanes: &[Option<usize>], wanted| lanes.iter().position(|lane| *lane == wanted);
        let own = find(&lanes, Some(node)).or(find(&lanes, None))?;
        lanes[own] = parents.first().map(|_| node);
        let above = lanes.map(|lane| lane.is_some());
        lanes[own] = None;
        let mut ends = vec![own];
        for &parent in parents {
            let free = if lanes[own].is_none() { Some(own) } else { find(&lanes, None) };
            let lane = find(&lanes, Some(parent)).or(free)?;
            lanes[lane] = Some(parent);
            ends.push(lane);
        }
        used = ends.iter().fold(used, |used, lane| used.max(lane + 1));
        rows.push((own, above, lanes.map(|lane| lane.is_some()), ends));
    }
    let margins = rows.into_iter().map(|(own, above, below, ends)| {
        let straight = |lane: usize| if above[lane] { "│ " } else { "  " };
        let (left, right) = ends.iter().fold((own, own), |(l, r), &end| (end.min(l), end.max(r)));
        let corner = |lane: usize| {
            let (from_left, to_right) =
                (left < lane && lane <= right, left <= lane && lane < right);
            match (above[lane], below[lane], from_left, to_right) {
                (.., false, false) => straight(lane),
                // An edge passes behind a lane that it does not join.
                (true, true, true, true) if !ends.contains(&lane) => "│─",
                (true, true, true, true) => "┼─",
                (true, true, false, true) => "├─",
                (true, true, true, false) => "┤ ",
                (true, false, true, true) => "┴─",
                (true, false, false, true) => "╰─",
                (true, false, true, false) => "╯ ",
                (false, true, true, true) => "┬─",
                (false, true, false, true) => "╭─",
                (false, true, true, false) => "╮ ",
                (false, false, ..) => "──",
            }
        };
        Margins {
            node: (0..used).map(|lane| if lane == own { "● " } else { straight(lane) }).collect(),
            beside: (0..used).map(straight).collect(),
            turn: (left < right).then(|| (0..used).map(corner).collect()),
        }
    });
    Some(margins.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edges_fork_and_join() {
        let parents = [vec![], vec![0], vec![0], vec![], vec![2, 1, 3]];
        let lines = draw(&parents).unwrap().into_iter().flat_map(|it| [Some(it.node), it.turn]);
        let lines = Vec::from_iter(lines.flatten().map(|line| line.trim_end().to_owned()));
        assert_eq!(lines, ["●", "├─┬─╮", "│ │ ●", "● │", "│ ●", "├─╯", "●"]);
    }

    #[test]
    fn too_many_lanes_are_not_drawn() {
        let mut parents = vec![Vec::new(); MOST_LANES + 1];
        parents.push((0..parents.len()).collect());
        assert!(draw(&parents).is_none());
    }
}
