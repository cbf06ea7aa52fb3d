// What is known of each row of the whole data set.

struct Target {
    label: f32,
    weight: f32,
    offset: f32, // taken from the row's margins before a loss sees them
    norm: f32,
}

@group(0) @binding(5) var<storage, read> targets: array<Target>;
