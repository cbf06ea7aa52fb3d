//! Every shader that the backend can launch, checked without a device.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use naga::back::{glsl, hlsl, msl, pipeline_constants, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use rayon::prelude::*;

use super::{
    ARGS_WORDS, Coherence, Command, CooperativeMatrices, DeviceCapabilities, FastPath, Shader,
    Target, lower,
};
use crate::device::op::{Composite, Op};
use crate::device::*;
use crate::{Result, Rule};

/// Each shader that was launched, with the `Debug` form of its arguments and its bindings' slots.
pub(super) type Launched = HashMap<Shader, (String, Vec<u32>)>;

/// A backend that lowers operations and runs nothing.
struct LoweringBackend {
    info: DeviceInfo,
    counters: AtomicCounters,
    target: Target,
    launched: Arc<Mutex<Launched>>,
}

impl Backend for LoweringBackend {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn limits(&self) -> Limits {
        self.target.limits()
    }

    fn counters(&self) -> &AtomicCounters {
        &self.counters
    }

    fn alloc(&self, len: usize) -> Result<Buffer> {
        Ok(Buffer::new(len.max(4), ()))
    }

    fn recorder(self: Arc<Self>, _: &Arc<MemoryBudget>) -> Box<dyn Recorder> {
        Box::new(self)
    }
}

impl Recorder for Arc<LoweringBackend> {
    fn record(&mut self, op: Op<'_, '_>) -> Result<()> {
        for command in lower(&op, self.target)? {
            if let Command::Launch(launch) = command {
                assert!(launch.args.len() <= ARGS_WORDS);
                let storage = launch.bindings.len() + usize::from(!launch.lookup_table.is_empty());
                assert!(
                    storage <= self.target.capabilities.max_storage_bindings,
                    "{}",
                    launch.shader.label()
                );
                let slots = launch.bindings.iter().map(|binding| binding.slot).collect();
                self.launched.lock().unwrap().insert(launch.shader, (launch.layout, slots));
            }
        }
        Ok(())
    }

    fn fuses(&self, op: Composite<'_>) -> bool {
        super::fuses(op, self.target)
    }

    fn write(&mut self, _: Span<'_>, _: &[f32]) -> Result<()> {
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        Ok(())
    }

    fn read(&mut self, spans: &[Span<'_>]) -> Result<Readback> {
        let len = spans.iter().map(|span| span.len).sum();
        Ok(Readback::new(move || Ok(vec![0.0; len])))
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

/// The capabilities of a device with every optional feature, whose cooperative matrices have this side.
pub(super) fn rich(side: usize) -> DeviceCapabilities {
    let matrices = Some(CooperativeMatrices { side, threads: 128 });
    DeviceCapabilities {
        workgroup_memory_words: 1 << 13,
        max_storage_bindings: 16,
        min_subgroup_size: 32,
        matrices,
        coherence: Some(Coherence::Declared),
    }
}

/// The shaders that `gradwell check` launches on a device with these tiles and capabilities.
pub(super) fn launched(tiles: Tiles, capabilities: DeviceCapabilities) -> Launched {
    let info = Device::cpu().info().clone();
    let launched = Arc::default();
    let target = Target {
        max_binding_words: PORTABLE_BINDING_WORDS,
        is_unified: false,
        tiles,
        capabilities,
    };
    let backend = LoweringBackend {
        info,
        counters: AtomicCounters::default(),
        target,
        launched: Arc::clone(&launched),
    };
    let device = Device::new(backend);
    for case in crate::diagnostics::cases() {
        (case.run)(&device).unwrap();
    }
    std::mem::take(&mut launched.lock().unwrap())
}

pub(super) fn parse(shader: &Shader) -> naga::Module {
    let text = shader.text();
    naga::front::wgsl::parse_str(&text).unwrap_or_else(|e| panic!("{}", e.emit_to_string(&text)))
}

/// The shader with every combination of values for its flags.
fn variants(shader: Shader) -> Vec<Shader> {
    let flags = [
        "MASKED",
        "CLIPPED",
        "GUARDED",
        "AVERAGED",
        "ZEROED",
        "LISTED",
        "GROUPED",
        "HAS_SUMS",
        "SQUARED",
        "GRAM",
        "TOUCHED_COLUMNS_ONLY",
        "IS_DUAL_STEP",
    ];
    let mut shaders = vec![shader.clone()];
    for (index, (name, _)) in shader.overrides.iter().enumerate() {
        if flags.contains(name) {
            let with_value = |shader: &Shader, value| {
                let mut shader = shader.clone();
                shader.overrides[index] = (name, value);
                shader
            };
            shaders = shaders
                .iter()
                .flat_map(|shader| [0, 1].map(|value| with_value(shader, value)))
                .collect();
        }
    }
    shaders
}

/// Validates a shader and translates it for each API. Returns its words of workgroup memory.
fn translate(shader: &Shader, capabilities: Capabilities) -> usize {
    let (module, label) = (parse(shader), format!("{} {:?}", shader.label(), shader.overrides));
    // This includes the uniformity analysis, which finds a barrier after a divergent return.
    let info = Validator::new(ValidationFlags::all(), capabilities)
        .subgroup_stages(naga::valid::ShaderStages::COMPUTE)
        .subgroup_operations(naga::valid::SubgroupOperationSet::all())
        .validate(&module)
        .expect(&label);
    let values =
        shader.overrides.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let entry = Some((naga::ShaderStage::Compute, "main"));
    let (module, info) =
        pipeline_constants::process_overrides(&module, &info, entry, &values).expect(&label);
    let vulkan = spv::Options { lang_version: (1, 3), ..Default::default() };
    spv::write_vec(&module, &info, &vulkan, None).expect(&label);
    let metal = msl::Options { lang_version: (2, 3), ..Default::default() };
    let (_, written) =
        msl::write_string(&module, &info, &metal, &Default::default()).expect(&label);
    assert!(written.entry_point_names[0].is_ok(), "{label}");
    // OpenGL offers no fast path, and DX12 no cooperative matrices.
    if shader.fast_path.is_none() {
        let mut text = String::new();
        let options = glsl::Options { version: glsl::Version::new_gles(310), ..Default::default() };
        let pipeline = glsl::PipelineOptions {
            shader_stage: naga::ShaderStage::Compute,
            entry_point: "main".into(),
            multiview: None,
        };
        let writer =
            glsl::Writer::new(&mut text, &module, &info, &options, &pipeline, Default::default());
        writer.and_then(|mut writer| writer.write()).expect(&label);
    }
    if shader.fast_path != Some(FastPath::CooperativeMatrices) {
        let mut text = String::new();
        let (options, pipeline) = Default::default();
        let written = hlsl::Writer::new(&mut text, &options, &pipeline)
            .write(&module, &info, None)
            .expect(&label);
        assert!(written.entry_point_names[0].is_ok(), "{label}");
    }
    let on_chip =
        module.global_variables.iter().filter(|(_, v)| v.space == naga::AddressSpace::WorkGroup);
    on_chip.map(|(_, v)| module.types[v.ty].inner.size(module.to_ctx()) as usize / 4).sum()
}

#[test]
fn every_variant_validates_and_translates_with_no_optional_feature() {
    let shaders: HashSet<_> = launched(Tiles::DISCRETE, DeviceCapabilities::PORTABLE)
        .into_keys()
        .flat_map(variants)
        .collect();
    assert!(shaders.len() > 1000);
    shaders.par_iter().for_each(|shader| {
        let words = translate(shader, Capabilities::empty());
        assert!(words <= DeviceCapabilities::PORTABLE.workgroup_memory_words, "{}", shader.label());
    });
}

#[test]
fn the_variants_for_optional_features_translate() {
    let offered = [8, 16].map(|side| launched(Tiles::DISCRETE, rich(side)));
    let shaders: HashSet<_> = offered.into_iter().flat_map(HashMap::into_keys).collect();
    shaders.par_iter().for_each(|shader| {
        assert!(
            translate(shader, Capabilities::all()) <= rich(8).workgroup_memory_words,
            "{}",
            shader.label()
        );
    });
}

#[test]
fn the_checks_reach_every_shader_file_and_tile_on_every_class() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("shaders");
    let (mut folders, mut files) = (vec![root.clone()], BTreeSet::new());
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            match path.is_dir() {
                true => folders.push(path),
                false => _ = files.insert(path.strip_prefix(&root).unwrap().with_extension("")),
            }
        }
    }
    for tiles in [Tiles::DISCRETE, Tiles::INTEGRATED, Tiles::SOFTWARE] {
        let offered = [DeviceCapabilities::PORTABLE, rich(8), rich(16)]
            .map(|capabilities| launched(tiles, capabilities));
        let sources = offered.iter().flat_map(HashMap::keys).flat_map(Shader::files);
        assert_eq!(sources.map(Into::into).collect::<BTreeSet<_>>(), files);
        let tile = |shader: &Shader| {
            let side = |name| shader.overrides.iter().find(|o| o.0 == name).map(|o| o.1 as usize);
            side("TILE_ROWS").zip(side("TILE_COLS"))
        };
        let mut expected = BTreeSet::from([(32, 32), (64, 16), (64, 64)]);
        expected.insert((tiles.product_rows, 64));
        assert_eq!(offered[0].keys().filter_map(tile).collect::<BTreeSet<_>>(), expected);
    }
}

/// The name of each field that is not a struct, with its offset, from a `Debug` form.
fn rust_fields(debug: &str) -> Vec<(String, u32)> {
    let parts: Vec<_> = debug.split(": ").collect();
    let leaves = parts.windows(2).filter(|pair| !pair[1].starts_with(char::is_uppercase));
    let names = leaves.map(|pair| pair[0].rsplit(' ').next().unwrap().to_owned());
    names.zip((0..).step_by(4)).filter(|(name, _)| !name.starts_with("unused")).collect()
}

fn wgsl_fields(module: &naga::Module, name: &str, base: u32) -> Vec<(String, u32)> {
    let (_, found) =
        module.types.iter().find(|(_, ty)| ty.name.as_deref() == Some(name)).expect(name);
    let naga::TypeInner::Struct { members, .. } = &found.inner else {
        panic!("{name} is no struct")
    };
    let flatten = |member: &naga::StructMember| match module.types[member.ty].name.as_deref() {
        Some(inner) if inner != "Hyper" => wgsl_fields(module, inner, base + member.offset),
        _ => vec![(member.name.clone().unwrap(), base + member.offset)],
    };
    members.iter().flat_map(flatten).filter(|(name, _)| !name.starts_with("unused")).collect()
}

#[test]
fn structs_and_bindings_agree_between_rust_and_wgsl() {
    use bytemuck::Zeroable;
    let rules = Rule::names().map(|name| Rule::named(name).unwrap());
    let rules =
        Vec::from_iter(rules.flat_map(|rule| rule.matrix_kernel.into_iter().chain([rule.kernel])));
    for (shader, (args, slots)) in launched(Tiles::SOFTWARE, rich(8)) {
        let (module, label) = (parse(&shader), shader.label());
        let assert_same_fields = |name: &str, debug: &str| {
            assert_eq!(wgsl_fields(&module, name, 0), rust_fields(debug), "{name} in {label}");
        };
        assert_same_fields("Args", &args);
        if label.contains("fused") {
            assert_same_fields("Layer", &format!("{:?}", super::fused::Layer::zeroed()));
        }
        if let Some(rule) = rules.iter().find(|rule| shader.sources.contains(&rule.source)) {
            assert_same_fields("Hyper", &rule.hyper_layout);
            assert_same_fields("StepCounter", &format!("{:?}", op::StepCounter::zeroed()));
            assert_same_fields("GuardResult", &format!("{:?}", op::GuardResult::zeroed()));
        }
        assert_eq!(slots.iter().collect::<HashSet<_>>().len(), slots.len(), "{label}");
    }
}

/// Writes the text of every shader that a browser may be given, for `scripts/test-web` to hand to its compiler. WebGPU has
/// no cooperative matrices.
#[test]
#[ignore = "it writes the file that GRADWELL_SHADERS names"]
fn write_the_shaders_for_a_browser() {
    let offered =
        DeviceCapabilities { matrices: None, coherence: Some(Coherence::Implied), ..rich(8) };
    let mut texts = std::collections::BTreeMap::new();
    for tiles in [Tiles::DISCRETE, Tiles::INTEGRATED, Tiles::SOFTWARE] {
        for capabilities in [DeviceCapabilities::PORTABLE, offered] {
            let shaders = launched(tiles, capabilities).into_keys();
            texts.extend(shaders.map(|shader| (shader.standard_text(), shader.label())));
        }
    }
    assert!(texts.keys().any(|text| text.starts_with("enable subgroups;")));
    let path = std::env::var_os("GRADWELL_SHADERS").expect("GRADWELL_SHADERS is set");
    std::fs::write(path, serde_json::to_vec(&Vec::from_iter(texts)).unwrap()).unwrap();
}
