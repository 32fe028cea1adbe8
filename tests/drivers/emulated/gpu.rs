//! The GPU behind both drivers: its memory, streams, modules and graphs.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use tilefold_emulator::{Buffer, GlobalRaces, Image, Kernel, Launch, Settings};

/// CUDA and HIP give these the same numbers.
#[derive(Clone, Copy, Debug)]
#[allow(clippy::enum_variant_names, reason = "they are HIP's names")]
pub enum Failure {
    InvalidValue = 1,
    OutOfMemory = 2,
    NoDevice = 100,
    InvalidDevice = 101,
    InvalidImage = 200,
    InvalidContext = 201,
    NoBinaryForGpu = 209,
    InvalidHandle = 400,
    NotFound = 500,
    LaunchFailure = 719,
    StreamCaptureUnsupported = 900,
}

pub type Outcome<T = ()> = Result<T, Failure>;
pub type Handle = usize;

/// The largest allocation.
const MEMORY_BYTES: usize = 1 << 30;
/// The handles below this are the default streams.
const FIRST_HANDLE: Handle = 0x100;

pub static ARCHITECTURE: LazyLock<String> =
    LazyLock::new(|| std::env::var("MOCK_GPU").unwrap_or_default());

pub struct Function {
    pub kernel: Arc<Kernel>,
    pub most_shared_bytes: usize,
}

/// What a stream can be given.
#[derive(Clone)]
pub enum Work {
    Fill { address: u64, byte: u8, len: usize },
    Launch { kernel: Arc<Kernel>, shape: Shape, arguments: Vec<Vec<u8>> },
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: usize,
}

#[derive(Default)]
pub struct Gpu {
    handles: usize,
    memory: BTreeMap<u64, Buffer>,
    /// Each with its work so far, while it is being captured.
    streams: BTreeMap<Handle, Option<Vec<Work>>>,
    modules: BTreeMap<Handle, Image>,
    functions: BTreeMap<Handle, Function>,
    graphs: BTreeMap<Handle, Vec<Work>>,
    has_faulted: bool,
    pub launches: u64,
    pub copies: u64,
    pub waits: u64,
    pub allocations: u64,
}

/// Work runs under this lock, so all of it has one order.
pub fn gpu() -> MutexGuard<'static, Gpu> {
    static GPU: LazyLock<Mutex<Gpu>> = LazyLock::new(Mutex::default);
    GPU.lock().expect("a panic in a driver ends the process")
}

pub fn ensure(condition: bool, failure: Failure) -> Outcome {
    if condition { Ok(()) } else { Err(failure) }
}

/// A code says little, so the emulator's words go to stderr.
fn because<E: std::fmt::Display>(failure: Failure) -> impl Fn(E) -> Failure {
    move |why| {
        eprintln!("emulated driver: {why}");
        failure
    }
}

fn objdump() -> PathBuf {
    let tools = std::env::var("TILEFOLD_TOOLS").ok();
    let tools = tools.as_deref().or(option_env!("TILEFOLD_TOOLS")).unwrap_or_default();
    let program = PathBuf::from(tools).join("bin/llvm-objdump");
    if program.is_file() { program } else { "llvm-objdump".into() }
}

impl Gpu {
    pub fn new_handle(&mut self) -> Handle {
        self.handles += 1;
        FIRST_HANDLE + self.handles
    }

    pub fn create_stream(&mut self) -> Handle {
        let stream = self.new_handle();
        self.streams.insert(stream, None);
        stream
    }

    pub fn destroy_stream(&mut self, stream: Handle) -> Outcome {
        self.streams.remove(&stream).map(drop).ok_or(Failure::InvalidHandle)
    }

    pub fn capture(&mut self, stream: Handle) -> Outcome<&mut Option<Vec<Work>>> {
        let is_known = stream < FIRST_HANDLE || self.streams.contains_key(&stream);
        ensure(is_known, Failure::InvalidHandle)?;
        Ok(self.streams.entry(stream).or_default())
    }

    pub fn refuse_capture(&mut self, stream: Handle) -> Outcome {
        ensure(self.capture(stream)?.is_none(), Failure::StreamCaptureUnsupported)
    }

    pub fn begin_capture(&mut self, stream: Handle) -> Outcome {
        self.refuse_capture(stream)?;
        *self.capture(stream)? = Some(Vec::new());
        Ok(())
    }

    pub fn end_capture(&mut self, stream: Handle) -> Outcome<Handle> {
        let work = self.capture(stream)?.take().ok_or(Failure::InvalidValue)?;
        Ok(self.add_graph(work))
    }

    fn add_graph(&mut self, work: Vec<Work>) -> Handle {
        let graph = self.new_handle();
        self.graphs.insert(graph, work);
        graph
    }

    fn graph(&self, graph: Handle) -> Outcome<Vec<Work>> {
        self.graphs.get(&graph).cloned().ok_or(Failure::InvalidHandle)
    }

    pub fn instantiate(&mut self, graph: Handle) -> Outcome<Handle> {
        Ok(self.add_graph(self.graph(graph)?))
    }

    pub fn launch_graph(&mut self, graph: Handle, stream: Handle) -> Outcome {
        self.graph(graph)?.into_iter().try_for_each(|work| self.submit(stream, work))
    }

    pub fn destroy_graph(&mut self, graph: Handle) -> Outcome {
        self.graphs.remove(&graph).map(drop).ok_or(Failure::InvalidHandle)
    }

    pub fn wait(&mut self, stream: Handle) -> Outcome {
        self.refuse_capture(stream)?;
        self.waits += 1;
        ensure(!self.has_faulted, Failure::LaunchFailure)
    }

    pub fn allocate(&mut self, len: usize) -> Outcome<u64> {
        ensure(len <= MEMORY_BYTES, Failure::OutOfMemory)?;
        let buffer = Buffer::zeroed(len).map_err(because(Failure::OutOfMemory))?;
        buffer.write(0, &vec![0xff; len]);
        let address = buffer.address();
        self.memory.insert(address, buffer);
        self.allocations += 1;
        Ok(address)
    }

    pub fn free(&mut self, address: u64) -> Outcome {
        self.memory.remove(&address).map(drop).ok_or(Failure::InvalidValue)
    }

    /// The allocation that holds `len` bytes at `address`, and their offset in it.
    fn find(&self, address: u64, len: usize) -> Outcome<(&Buffer, usize)> {
        let (start, buffer) =
            self.memory.range(..=address).next_back().ok_or(Failure::InvalidValue)?;
        let offset = (address - start) as usize;
        ensure(offset.saturating_add(len) <= buffer.size(), Failure::InvalidValue)?;
        Ok((buffer, offset))
    }

    /// The same for a copy, which waits for `stream`.
    pub fn for_copy(&mut self, stream: Handle, at: u64, len: usize) -> Outcome<(&Buffer, usize)> {
        self.wait(stream)?;
        self.copies += 1;
        self.find(at, len)
    }

    pub fn load(&mut self, code: &[u8]) -> Outcome<Handle> {
        let image = Image::new(code, &objdump()).map_err(because(Failure::InvalidImage))?;
        let image = image.on(&ARCHITECTURE).map_err(because(Failure::NoBinaryForGpu))?;
        let module = self.new_handle();
        self.modules.insert(module, image);
        Ok(module)
    }

    pub fn look_up(&mut self, module: Handle, name: &str, shared_bytes: usize) -> Outcome<Handle> {
        let image = self.modules.get(&module).ok_or(Failure::InvalidHandle)?;
        let kernel = Arc::new(image.kernel(name).map_err(because(Failure::NotFound))?);
        let function = self.new_handle();
        self.functions.insert(function, Function { kernel, most_shared_bytes: shared_bytes });
        Ok(function)
    }

    pub fn function(&mut self, function: Handle) -> Outcome<&mut Function> {
        self.functions.get_mut(&function).ok_or(Failure::InvalidHandle)
    }

    pub fn submit(&mut self, stream: Handle, work: Work) -> Outcome {
        if let Some(captured) = self.capture(stream)? {
            captured.push(work);
            return Ok(());
        }
        match work {
            Work::Fill { len: 0, .. } => {}
            Work::Fill { address, byte, len } => {
                let (buffer, offset) = self.find(address, len)?;
                buffer.write(offset, &vec![byte; len]);
            }
            Work::Launch { kernel, shape, arguments } => self.run(&kernel, shape, &arguments)?,
        }
        Ok(())
    }

    /// A kernel may touch the allocations that its arguments point into.
    fn run(&mut self, kernel: &Kernel, shape: Shape, arguments: &[Vec<u8>]) -> Outcome {
        let mut settings = Settings::default();
        // A driver knows of no views, so it could not tell a race from an operation in place.
        (settings.unaligned, settings.global_races) = (true, GlobalRaces::Ignore);
        let mut launch = Launch::new(shape.grid, shape.block).shared_bytes(shape.shared_bytes);
        let mut reached = BTreeMap::new();
        for argument in arguments {
            launch = launch.argument(argument);
            let words = argument.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
            let buffers = words.filter_map(|word| self.find(word, 0).ok());
            reached.extend(buffers.map(|(buffer, _)| (buffer.address(), buffer.clone())));
        }
        for buffer in reached.values() {
            launch = launch.memory(buffer.region(0..buffer.size(), true));
        }
        self.launches += 1;
        match kernel.run(&launch.settings(settings)) {
            Err(fault @ tilefold_emulator::Error::Fault(_)) => {
                eprintln!("emulated driver: {fault}");
                self.has_faulted = true;
                Ok(())
            }
            outcome => outcome.map(drop).map_err(because(Failure::InvalidValue)),
        }
    }
}
