// What the dense and the sparse form of `SelectColumns` share.

override THREADS: u32;
override HAS_FACTORS: bool;

struct Args {
    rows: u32,
    first_position: u32, // the index within the shard of the first row that is copied
    first_row: u32,      // the index of the shard's first row in the data set
    source_width: u32,
    width: u32,
    classes: u32,
    first_entry: u32,    // the part of each sparse row that this launch takes
    end_entry: u32,
}

@group(1) @binding(0) var<uniform> args: Args;
@group(0) @binding(4) var<storage, read> factors: array<f32>;
@group(0) @binding(5) var<storage, read> column_classes: array<u32>;

// The factor on a value from this row of the shard, in this column of the result.
fn factor(row: u32, column: u32) -> f32 {
    if HAS_FACTORS {
        return factors[(args.first_row + row) * args.classes + column_classes[column]];
    }
    return 1.0;
}
