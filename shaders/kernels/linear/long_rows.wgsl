// Rows of very uneven length. A team passes over one of more than `args.long` entries, and the whole
// workgroup takes it afterwards, so that no team holds the others up.

override BALANCED: bool;

var<workgroup> long_found: atomic<u32>;
var<workgroup> long_count: u32;
var<workgroup> long_items: array<u32, THREADS>;

fn is_long(row: u32) -> bool {
    return BALANCED && row_length(row) > args.long;
}

// Gathers the items that threads have `passed_over`, in any order, and returns their number. All
// threads of the workgroup must call it.
fn list_long(thread: u32, item: u32, passed_over: bool) -> u32 {
    if !BALANCED {
        return 0u;
    }
    if thread == 0u {
        atomicStore(&long_found, 0u);
    }
    // Nor does any thread still read an earlier list.
    workgroupBarrier();
    if passed_over {
        long_items[atomicAdd(&long_found, 1u)] = item;
    }
    workgroupBarrier();
    if thread == 0u {
        long_count = atomicLoad(&long_found);
    }
    return workgroupUniformLoad(&long_count);
}
