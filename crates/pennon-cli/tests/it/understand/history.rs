use insta::assert_snapshot;

use crate::Folder;

#[test]
fn graphs_of_pylance() {
    for name in ["v0-two-compactions", "v1-mixed"] {
        let folder = Folder::with_foreign(&format!("reuse/{name}/table.lance"));
        assert_snapshot!(name, folder.ok("history t"));
    }
}
