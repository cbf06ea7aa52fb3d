// Through workgroup memory, on a device without subgroups.

struct Invocation {
    @builtin(local_invocation_index) index: u32,
}

fn thread_of(invocation: Invocation) -> u32 {
    return invocation.index;
}

fn exchange(thread: u32, value: vec4f, apart: u32) -> vec4f {
    // No thread still reads an earlier share.
    workgroupBarrier();
    shares[thread] = value;
    workgroupBarrier();
    return shares[thread ^ apart];
}
