// Narrow layers, forward and back, in one kernel. A workgroup takes its part of the rows ROWS at a
// time, keeps their values in workgroup memory, and adds their gradient to a plane of its own. Only
// the input and the weights are read from memory.
//
// Another file defines `load_input(row, quad)`, HIDDEN and `pass_back(row, quad, product)`.

struct Layer {
    weights: u32, // in fours of values
    inputs: u32,
    units: u32,
    held: u32,    // where its sums lie in `held`; going back, its deltas replace them
}

override THREADS: u32;
override ROWS: u32;
override HELD: u32;
override SCORED: u32;
// A thread takes SPAN rows that are this far apart, so that its neighbours read other banks.
override APART: u32 = ROWS / SPAN;

@group(1) @binding(1) var<storage, read> layers: array<Layer>;
@group(0) @binding(1) var<storage, read> weights: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> planes: array<vec4f>;

// The input of the layer in hand comes first. It is activated afresh each time, which spares the
// room for every layer's values and slopes.
var<workgroup> held: array<Stored, HELD>;
var<workgroup> scored: array<vec4f, SCORED>;
// The batch's rows that are on chip.
var<private> tile: u32;
var<private> tile_end: u32;

fn layer_at(index: u32) -> Layer {
    return layers[args.table / 4u + index];
}

// An odd length spreads a column over the banks.
fn pitch(width: u32) -> u32 {
    return quads(width) | 1u;
}

// Four inputs' weights for four units. Those past the last input repeat it, and meet only zeros.
fn weight_block(layer: Layer, input_quad: u32, unit_quad: u32) -> mat4x4f {
    let inputs = min(4u * input_quad + vec4u(0u, 1u, 2u, 3u), vec4u(layer.inputs - 1u));
    let at = layer.weights + inputs * quads(layer.units) + unit_quad;
    return mat4x4f(weights[at.x], weights[at.y], weights[at.z], weights[at.w]);
}

fn hold_input(index: u32, lane: u32) {
    let width = layer_at(index).inputs;
    let below = layer_at(max(index, 1u) - 1u).held;
    for (var item = lane; item < ROWS * quads(width); item += THREADS) {
        let row = item / quads(width);
        let quad = item % quads(width);
        let at = row * pitch(width) + quad;
        var value = vec4f(0.0);
        if index > 0u {
            value = activate_finite(from_stored(held[below + at])).value;
        } else if tile + row < tile_end {
            value = load_input(tile + row, quad);
        }
        held[at] = to_stored(select(vec4f(0.0), value, within(4u * quad, width)));
    }
}

fn forward(index: u32, lane: u32) {
    let layer = layer_at(index);
    for (var item = lane; item < APART * quads(layer.units); item += THREADS) {
        let first = item % APART;
        let quad = item / APART;
        let bias = weights[layer.weights + layer.inputs * quads(layer.units) + quad];
        var sums: array<vec4f, SPAN>;
        for (var i = 0u; i < SPAN; i++) {
            sums[i] = bias;
        }
        for (var k = 0u; k < quads(layer.inputs); k++) {
            let block = weight_block(layer, k, quad);
            for (var i = 0u; i < SPAN; i++) {
                sums[i] += block * from_stored(held[(first + i * APART) * pitch(layer.inputs) + k]);
            }
        }
        for (var i = 0u; i < SPAN; i++) {
            let at = (first + i * APART) * pitch(layer.units) + quad;
            if index + 1u == args.layers {
                scored[at] = sums[i];
            } else {
                held[layer.held + at] = to_stored(sums[i]);
            }
        }
    }
}

// The loss reads and writes through these two.
fn load_scores(row: u32, col: u32) -> vec4f {
    return scored[(row - tile) * pitch(args.cols) + col / 4u];
}

fn store_out(row: u32, col: u32, slopes: vec4f) {
    let at = layer_at(args.layers - 1u).held + (row - tile) * pitch(args.cols) + col / 4u;
    held[at] = to_stored(select(vec4f(0.0), slopes, within(col, args.cols)));
}

fn score(lane: u32) {
    for (var row = tile + lane; row < tile + ROWS; row += THREADS) {
        if row < tile_end {
            score_row(row);
            continue;
        }
        for (var col = 0u; col < args.cols; col += 4u) {
            store_out(row, col, vec4f(0.0));
        }
    }
}

// A thread takes four inputs by four units. After the inputs comes the bias, whose input is 1.
fn add_gradient(index: u32, lane: u32, plane: u32, resumed: bool) {
    let layer = layer_at(index);
    let across = quads(layer.units);
    for (var item = lane; item < (quads(layer.inputs) + 1u) * across; item += THREADS) {
        let input_quad = item / across;
        let is_bias = input_quad == quads(layer.inputs);
        var sums = mat4x4f();
        for (var row = 0u; row < ROWS; row++) {
            let delta = from_stored(held[layer.held + row * pitch(layer.units) + item % across]);
            let input = from_stored(held[row * pitch(layer.inputs) + select(input_quad, 0u, is_bias)]);
            let x = select(input, vec4f(1.0), is_bias);
            sums += mat4x4f(x.x * delta, x.y * delta, x.z * delta, x.w * delta);
        }
        let first = min(4u * input_quad, layer.inputs);
        for (var i = 0u; i < 4u; i++) {
            if first + i < layer.inputs + u32(is_bias) {
                let at = plane + layer.weights - args.b + (first + i) * across + item % across;
                var sum = args.gain * sums[i];
                if resumed {
                    sum += planes[at];
                }
                planes[at] = sum;
            }
        }
    }
}

fn backward(index: u32, lane: u32) {
    let layer = layer_at(index);
    let below = layer_at(max(index, 1u) - 1u).held;
    for (var item = lane; item < APART * quads(layer.inputs); item += THREADS) {
        let first = item % APART;
        let quad = item / APART;
        var sums = array<vec4f, SPAN>();
        for (var k = 0u; k < quads(layer.units); k++) {
            let block = weight_block(layer, quad, k);
            for (var i = 0u; i < SPAN; i++) {
                sums[i] += from_stored(held[layer.held + (first + i * APART) * pitch(layer.units) + k]) * block;
            }
        }
        for (var i = 0u; i < SPAN; i++) {
            let row = first + i * APART;
            let product = select(vec4f(0.0), sums[i], within(4u * quad, layer.inputs));
            if index > 0u {
                let at = below + row * pitch(layer.inputs) + quad;
                held[at] = to_stored(product * activate(from_stored(held[at])).slope);
            } else if tile + row < tile_end {
                pass_back(tile + row, quad, product);
            }
        }
    }
}

// Each stage reads what the one before it wrote, so a barrier follows each. A part with no rows
// still takes a tile, which clears its plane.
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    tile_end = min(args.rows, (id.x + 1u) * args.part_len);
    for (var done = args.first; done < args.end; done += ROWS) {
        tile = id.x * args.part_len + done;
        for (var index = 0u; index < args.layers; index++) {
            hold_input(index, lane);
            workgroupBarrier();
            forward(index, lane);
            workgroupBarrier();
        }
        score(lane);
        for (var left = args.layers; left > 0u; left--) {
            if left < args.layers {
                hold_input(left - 1u, lane);
            }
            workgroupBarrier();
            add_gradient(left - 1u, lane, id.x * args.out_stride, done > 0u || args.resumed != 0u);
            if left > 1u || HIDDEN {
                backward(left - 1u, lane);
            }
            workgroupBarrier();
        }
    }
}
