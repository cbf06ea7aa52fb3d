// Through workgroup memory, on a device without subgroups.
fn exchange(thread: u32, value: vec4f, apart: u32) -> vec4f {
    // No thread still reads an earlier share.
    workgroupBarrier();
    shares[thread] = value;
    workgroupBarrier();
    return shares[thread ^ apart];
}
