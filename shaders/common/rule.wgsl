// What an update rule works with. A file in rules/ defines
//
//   struct Hyper    up to eight f32, fixed for the run
//   struct Step     scalars that all values share in one step
//   fn prepare(h: Hyper, now: ptr<function, Now>) -> Step
//   fn update(x: vec4f, g: vec4f, s: ptr<function, Moments>, h: Hyper, k: Step) -> vec4f

// How many moments the rule keeps, and which of its forms is meant.
override MOMENTS: u32;
override VARIANT: u32;

alias Moments = array<vec4f, 3>;

struct Now {
    t: f32,
    lr: f32,
    decay: f32,
    carry: f32,
}
