// Sums over neighbouring threads, in a fixed order. Another file defines `exchange`, by which
// threads that are less than REACH apart trade values, and `thread_of`, which must number them.

override REACH: u32;

var<workgroup> shares: array<vec4f, THREADS>;

// The sum over each run of `team` threads, a power of two. Every member gets the same bits, and all
// threads of the workgroup must call it.
fn team_sum(thread: u32, value: vec4f, team: u32) -> vec4f {
    var sum = value;
    for (var apart = 1u; apart < min(team, REACH); apart *= 2u) {
        sum += exchange(thread, sum, apart);
    }
    if team <= REACH {
        return sum;
    }
    // No thread still reads an earlier share.
    workgroupBarrier();
    if thread % REACH == 0u {
        shares[thread / REACH] = sum;
    }
    workgroupBarrier();
    let first = thread / team * (team / REACH);
    sum = shares[first];
    for (var next = 1u; next < team / REACH; next++) {
        sum += shares[first + next];
    }
    return sum;
}
