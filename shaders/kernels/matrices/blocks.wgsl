// How the factors of a product on cooperative matrices are packed: in f16, as blocks of SIDE × SIDE that
// each lie in one piece. A's come first, and those along the sum are neighbours. Within a block, lines
// run as they do in the operand. Both are padded with zeros to the shape in which the sums are kept.

fn padded_depth() -> u32 {
    return (args.end + SIDE - 1u) / SIDE * SIDE;
}

// Where a block starts, in values. B's columns count on from A's last row.
fn block_start(across: u32, depth: u32) -> u32 {
    return across / SIDE * SIDE * padded_depth() + depth / SIDE * SIDE * SIDE;
}
