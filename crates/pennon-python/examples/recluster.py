"""Indexes a table and regroups its rows. The index and the row ids survive."""

import tempfile

import pyarrow as pa

import pennon


def main(folder: str) -> None:
    rows = pa.table({"flight": range(9000), "dest": ["SFO", "LAX", "ORD"] * 3000})
    table = pennon.write_dataset(rows, f"{folder}/flights", enable_stable_row_ids=True)
    table.create_scalar_index("flight", "BTREE")
    before = table.to_table(filter="flight = 4242", with_row_id=True)

    table.optimize.recluster(by=["dest"], target_rows_per_fragment=3000)
    assert table.to_table(filter="flight = 4242", with_row_id=True) == before
    print(before.to_pylist())
    print(table.scanner(filter="dest = 'SFO'").explain_plan())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
