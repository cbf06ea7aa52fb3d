// Columns of very uneven length. Atomics on one address queue up, so a workgroup keeps HOT sums on
// chip, and sends each once. A place goes to the first column that asks, which is likely a long one.
// Where an integer is added makes no difference to the result.

override HOT: u32;

// One more than the index of each place's sum, or zero.
var<workgroup> owners: array<atomic<u32>, HOT>;
var<workgroup> low_words: array<atomic<u32>, HOT>;
var<workgroup> high_words: array<atomic<u32>, HOT>;

fn add(i: u32, words: vec2u) {
    let place = i % HOT;
    var owner = atomicLoad(&owners[place]);
    if owner == 0u {
        let claim = atomicCompareExchangeWeak(&owners[place], 0u, i + 1u);
        owner = select(claim.old_value, i + 1u, claim.exchanged);
    }
    if owner != i + 1u {
        add_in_memory(i, words);
        return;
    }
    let before = atomicAdd(&low_words[place], words.x);
    atomicAdd(&high_words[place], words.y + u32(before + words.x < before));
}

fn open_columns(thread: u32) {
    for (var place = thread; place < HOT; place += THREADS) {
        atomicStore(&owners[place], 0u);
        atomicStore(&low_words[place], 0u);
        atomicStore(&high_words[place], 0u);
    }
    workgroupBarrier();
}

fn close_columns(thread: u32) {
    workgroupBarrier();
    for (var place = thread; place < HOT; place += THREADS) {
        let owner = atomicLoad(&owners[place]);
        if owner != 0u {
            add_in_memory(owner - 1u, vec2u(atomicLoad(&low_words[place]), atomicLoad(&high_words[place])));
        }
    }
}
