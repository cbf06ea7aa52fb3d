//! Every shader that the backend can launch, checked without a device.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use naga::back::{hlsl, msl, pipeline_constants, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use rayon::prelude::*;

use super::{ARGS_WORDS, Command, DeviceClass, Shader, Target, lower};
use crate::device::op::Op;
use crate::device::*;
use crate::{Result, Rule};

/// Each shader launched, with the `Debug` form of its arguments and the slots that it is given.
type Launched = HashMap<Shader, ((String, Option<String>), Vec<u32>)>;

/// A backend that lowers operations and runs nothing.
struct Spy {
    info: DeviceInfo,
    meter: Meter,
    class: DeviceClass,
    launched: Arc<Mutex<Launched>>,
}

impl Backend for Spy {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn limits(&self) -> Limits {
        Limits { binding: PORTABLE_BINDING, work_per_submit: 1 << 30, queued: true }
    }

    fn meter(&self) -> &Meter {
        &self.meter
    }

    fn alloc(&self, len: usize) -> Result<Buffer> {
        Ok(Buffer::new(len.max(4), ()))
    }

    fn table(self: Arc<Self>, source: HostRows) -> Result<Buffer> {
        self.alloc(source.rows.len() * padded(source.matrix.columns()))
    }

    fn recorder(self: Arc<Self>) -> Box<dyn Recorder> {
        Box::new(self)
    }
}

impl Recorder for Arc<Spy> {
    fn record(&mut self, op: Op<'_, '_>) -> Result<()> {
        for command in lower(&op, Target { binding: PORTABLE_BINDING, class: self.class })? {
            if let Command::Launch(launch) = command {
                assert!(launch.args.len() <= ARGS_WORDS);
                let storage = launch.bindings.len() + usize::from(!launch.table.is_empty());
                assert!(storage <= 8, "wgpu's default limit on storage bindings");
                let slots = launch.bindings.iter().map(|binding| binding.slot).collect();
                self.launched.lock().unwrap().insert(launch.shader, (launch.layout, slots));
            }
        }
        Ok(())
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

/// What `gradwell check` launches on a device of this class.
fn launched(class: DeviceClass) -> Launched {
    let (info, launched) = (Device::cpu().info().clone(), Arc::default());
    let spy = Spy { info, meter: Meter::default(), class, launched: Arc::clone(&launched) };
    let device = Device::new(spy);
    for case in crate::diagnostics::cases() {
        (case.run)(&device).unwrap();
    }
    std::mem::take(&mut launched.lock().unwrap())
}

fn parse(shader: &Shader) -> naga::Module {
    let text = shader.text();
    naga::front::wgsl::parse_str(&text).unwrap_or_else(|e| panic!("{}", e.emit_to_string(&text)))
}

/// A shader with each value that one of its overrides, or its tile, can take.
fn variants(shader: Shader) -> Vec<Shader> {
    let flags = [
        "MASKED", "CLIPPED", "GUARDED", "AVERAGED", "ZEROED", "LISTED", "GROUPED", "SUMMED",
        "SQUARED", "GRAM", "LAZY", "EXACT",
    ];
    let mut choices: Vec<Vec<Vec<(&str, u32)>>> =
        flags.map(|flag| vec![vec![(flag, 0)], vec![(flag, 1)]]).into();
    let tile = |(rows, cols)| vec![("TILE_ROWS", rows), ("TILE_COLS", cols)];
    choices.push([(64, 64), (32, 32), (64, 16)].map(tile).into());
    choices.retain(|choice| shader.overrides.iter().any(|(name, _)| *name == choice[0][0].0));
    choices.iter().fold(vec![shader], |shaders, choice| {
        let set = |(shader, values): (&Shader, &Vec<(&str, u32)>)| {
            let mut shader = shader.clone();
            for (name, value) in &mut shader.overrides {
                *value = values.iter().find(|new| new.0 == *name).map_or(*value, |new| new.1);
            }
            shader
        };
        shaders
            .iter()
            .flat_map(|shader| choice.iter().map(move |values| (shader, values)))
            .map(set)
            .collect()
    })
}

#[test]
fn every_variant_validates_and_translates_with_no_optional_feature() {
    let shaders: HashSet<_> =
        launched(DeviceClass::Discrete).into_keys().flat_map(variants).collect();
    assert!(shaders.len() > 1000);
    shaders.par_iter().for_each(|shader| {
        let (module, label) = (parse(shader), format!("{} {:?}", shader.label(), shader.overrides));
        // This includes the uniformity analysis, which finds a barrier after a divergent return.
        let info = Validator::new(ValidationFlags::all(), Capabilities::empty())
            .validate(&module)
            .expect(&label);
        let values =
            shader.overrides.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let entry = Some((naga::ShaderStage::Compute, "main"));
        let (module, info) =
            pipeline_constants::process_overrides(&module, &info, entry, &values).expect(&label);
        spv::write_vec(&module, &info, &Default::default(), None).expect(&label);
        let metal = msl::Options { lang_version: (2, 1), ..Default::default() };
        let (_, written) =
            msl::write_string(&module, &info, &metal, &Default::default()).expect(&label);
        assert!(written.entry_point_names[0].is_ok(), "{label}");
        let (mut text, options, pipeline) = (String::new(), Default::default(), Default::default());
        let written = hlsl::Writer::new(&mut text, &options, &pipeline)
            .write(&module, &info, None)
            .expect(&label);
        assert!(written.entry_point_names[0].is_ok(), "{label}");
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
    for class in [DeviceClass::Discrete, DeviceClass::Integrated, DeviceClass::Software] {
        let shaders = launched(class);
        let sources = shaders.keys().flat_map(|shader| &shader.sources);
        assert_eq!(sources.map(|source| source.name.into()).collect::<BTreeSet<_>>(), files);
        let overrides = shaders.keys().flat_map(|shader| &shader.overrides);
        let widths: BTreeSet<_> = overrides.filter(|o| o.0 == "TILE_COLS").map(|o| o.1).collect();
        assert_eq!(widths, [16, 32, 64].into());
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
    let rules: Vec<_> = Rule::names().map(|name| Rule::named(name).unwrap().kernel).collect();
    for (shader, ((args, hyper), slots)) in launched(DeviceClass::Software) {
        let (module, label) = (parse(&shader), shader.label());
        let same = |name: &str, debug: &str| {
            assert_eq!(wgsl_fields(&module, name, 0), rust_fields(debug), "{name} in {label}");
        };
        same("Args", &args);
        hyper.iter().for_each(|hyper| same("Hyper", hyper));
        if let Some(rule) = rules.iter().find(|rule| shader.sources.contains(&rule.source)) {
            same("Hyper", &rule.hyper_layout);
            same("Piece", &format!("{:?}", super::update::Piece::zeroed()));
            same("Clock", &format!("{:?}", op::Clock::zeroed()));
            same("Verdict", &format!("{:?}", op::Verdict::zeroed()));
        }
        assert_eq!(slots.iter().collect::<HashSet<_>>().len(), slots.len(), "{label}");
    }
}
