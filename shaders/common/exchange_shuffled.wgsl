// Within a subgroup, in registers. A one-dimensional workgroup fills its subgroups in order.
fn exchange(thread: u32, value: vec4f, apart: u32) -> vec4f {
    return subgroupShuffleXor(value, apart);
}
