use rstest::rstest;

use crate::*;

#[rstest]
#[case("few_deleted", Some("arrow"), |row| row == 2 || row == 7)]
#[case("some_deleted", Some("arrow"), |row| row % 2 == 0)]
#[case("many_deleted", Some("bin"), |row| row >= 10)]
#[case("inline_deleted", None, |row| row == 2 || row == 7)]
fn reads_each_form_and_survives_its_damage(
    #[case] name: &str,
    #[case] extension: Option<&str>,
    #[case] is_deleted: fn(u64) -> bool,
) {
    let manifest = open(name);
    let fragment = &manifest.fragments()[0];
    let file = fragment.deletion_file().unwrap();
    let location = manifest.locate_deletions(file).unwrap();
    let content = match extension {
        Some(extension) => {
            let path = location.unwrap().path;
            assert!(path.starts_with("_deletions/0-1-") && path.ends_with(extension), "{path}");
            fixture(&format!("{name}.{extension}"))
        }
        None => file.inline().filter(|_| location.is_none()).unwrap().to_vec(),
    };
    let rows = 0..u64::from(fragment.physical_rows());
    let live = file.decode(&content).unwrap().live_ranges(rows.clone());
    assert!(live.into_iter().flatten().eq(rows.clone().filter(|&row| !is_deleted(row))));

    // These files have no checksum, so damage can move a row. It cannot change the count.
    let content = &content[..];
    for copy in damaged(content).step_by(1 + content.len() / 500) {
        if let Ok(vector) = file.decode(&copy) {
            assert_eq!(vector.live_count(rows.clone()), u64::from(fragment.live_rows()));
        }
    }
}

#[rstest]
#[case(10, 3, "counts 3")]
#[case(10, 1, "more than the 1")]
#[case(7, 2, "beyond")]
#[case(1, 2, "2 of its 1 rows")]
#[case(10, 0, "not counted")]
fn counts_must_agree(#[case] rows: u64, #[case] deleted: u64, #[case] named: &str) {
    let manifest = edited("few_deleted", &[], |message| {
        message.fragments[0].physical_rows = rows;
        message.fragments[0].deletion_file.as_mut().unwrap().num_deleted_rows = deleted;
    });
    let content = fixture("few_deleted.arrow");
    let vector = manifest.and_then(|m| m.fragments()[0].deletion_file().unwrap().decode(&content));
    let error = vector.unwrap_err().to_string();
    assert!(error.contains(named), "{error}");
}

#[rstest]
#[case("_deletions/mine.arrow", true)]
#[case("data/mine.arrow", false)]
#[case("_deletions/../../mine.arrow", false)]
fn an_explicit_path_stays_in_its_directory(#[case] path: &str, #[case] allowed: bool) {
    let manifest = edited("few_deleted", &[], |message| {
        message.fragments[0].deletion_file.as_mut().unwrap().path = Some(path.into());
    });
    let manifest = manifest.unwrap();
    let found = manifest.locate_deletions(manifest.fragments()[0].deletion_file().unwrap());
    assert_eq!(found.ok().flatten().map(|found| found.path).as_deref(), allowed.then_some(path));
}

#[rstest]
#[case(&[3])]
#[case(&[0, 1, 2, 3, 4, 5, 70_000])]
#[case(&Vec::from_iter((0..60).map(|row| row * 2)))]
fn any_damage_to_our_file_is_noticed(#[case] offsets: &[u32]) {
    let deleted: RoaringBitmap = offsets.iter().collect();
    let rows = u64::from(deleted.max().unwrap()) + 3;
    let NewDeletionFile { record, path, content, .. } =
        DeletionFile::create(&fragment(rows), 4, &deleted).unwrap();
    assert!(path.starts_with("_deletions/0-4-") && path.ends_with(".bin"), "{path}");
    assert_eq!(record.decode(&content).unwrap().to_bitmap(), deleted);
    for copy in damaged(&content) {
        // Cut exactly at the record, it is a whole file as Lance writes it.
        assert_eq!(record.decode(&copy).is_ok(), copy.len() == content.len() - 16);
    }
    assert!(DeletionFile::create(&fragment(3), 4, &deleted).is_err());
}
