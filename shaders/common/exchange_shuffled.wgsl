// Within a subgroup, in registers. No specification says which threads share a subgroup, so they are
// numbered by the subgroup that they are in.

struct Invocation {
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_size) size: u32,
    @builtin(subgroup_invocation_id) lane: u32,
}

fn thread_of(invocation: Invocation) -> u32 {
    return invocation.subgroup * invocation.size + invocation.lane;
}

fn exchange(thread: u32, value: vec4f, apart: u32) -> vec4f {
    return subgroupShuffleXor(value, apart);
}
