// The coefficients are known beforehand.

var<private> row_in_hand: u32;

fn take_up_row(row: u32) {
    row_in_hand = row;
}

fn coefficient(k: u32, leads: bool) -> f32 {
    return coefficients[row_in_hand * args.classes + k];
}
