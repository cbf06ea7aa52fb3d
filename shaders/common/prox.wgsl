// The proximal step of (l2/2)w² + l1|w| + radius·‖w's group‖ within [low, high].

const UNBOUNDED = 3.4e38;

struct Penalty {
    l2: f32,
    l1: f32,
    low: f32,
    high: f32,
}

// At the index being visited.
var<private> penalty: Penalty;
// A group is visited twice: to gather its squares, then with the radius over its norm. A formula
// may take two proximal steps, and each has a component here.
var<private> group_squares: vec2f;
var<private> group_pull: vec2f;

fn choose_penalty(applies: bool, given: Penalty) {
    penalty = Penalty(0.0, 0.0, -UNBOUNDED, UNBOUNDED);
    if applies {
        penalty = given;
    }
}

struct Moved {
    to: f32,
    by: f32,
}

// The step from x against g. `by` is free of the cancellation in `to − x`.
fn prox(x: f32, g: f32, eta: f32, which: u32) -> Moved {
    let v = as_written(x - eta * g);
    let clipped = clip(vec4f(v), eta * penalty.l1).x;
    let soft = as_written(v - clipped);
    group_squares[which] += soft * soft;
    let share = eta * group_pull[which];
    let by = as_written(-(eta * g + clipped + share * soft + eta * penalty.l2 * x) / (1.0 + eta * penalty.l2));
    let vanishes = soft == 0.0 || share >= 1.0;
    let free = select(x + by, 0.0, vanishes);
    let to = clamp(free, penalty.low, penalty.high);
    if non_finite(vec4f(by)).x {
        return Moved(by, by);
    }
    return Moved(to, select(by, as_written(to - x), vanishes || to != free));
}

struct Projected {
    to: f32,
    // The derivative of `to` or, outside a group's ball, a bound on it.
    slope: f32,
}

// The nearest point to t in the ball of this radius, about the index's group or the index alone. The
// map's own radius must be 1.
fn project(t: f32, radius: f32) -> Projected {
    group_squares.x += (t / radius) * (t / radius);
    if group_pull.x > 0.0 {
        let share = min(group_pull.x, 1.0);
        return Projected(share * t, share);
    }
    return Projected(clip(vec4f(t), radius).x, select(0.0, 1.0, abs(t) < radius));
}
