//! Reads this thread's frames in CPython, if the process has one.
//!
//! Taking the interpreter's lock could deadlock with a thread that holds it and waits for the engine. But a thread's
//! frames stand still while it is in C, so they are read with no lock, as `faulthandler` does. Nothing is allocated in
//! Python, and no count of references changes.

use core::ffi::{CStr, c_char, c_int, c_void};
use std::string::String;
use std::sync::OnceLock;

use super::loader::locate;

type Pointer = *const u8;

/// Where an object keeps its type. In a build with no global lock it lies elsewhere, so no frame is recognised.
const TYPE: usize = 8;
/// Since 3.14 the low bits of a frame's reference to its code are flags.
const TAGS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PythonFrame {
    pub line: u32,
    pub function: String,
    pub file: String,
}

/// Offsets in the structures of one version, on a 64-bit machine.
struct Layout {
    /// The pointers that lead from a thread's state to its innermost frame.
    to_frame: &'static [usize],
    /// In a frame.
    previous: usize,
    code: usize,
    /// In a code object. The function's name follows it.
    file: usize,
}

/// How a frame's line is found.
enum Line {
    OfFrame(unsafe extern "C" fn(Pointer) -> c_int),
    /// 3.11 has a function only for an offset in the code.
    OfOffset(unsafe extern "C" fn(Pointer, c_int) -> c_int),
}

/// Since 3.11, where a frame points to its instruction.
const INSTRUCTION: usize = 56;
/// In 3.11, where the instructions lie in a code object.
const INSTRUCTIONS: usize = 184;

struct Python {
    layout: Layout,
    line: Line,
    has_instruction: bool,
    is_initialized: unsafe extern "C" fn() -> c_int,
    thread_state: unsafe extern "C" fn() -> Pointer,
    length: unsafe extern "C" fn(Pointer) -> isize,
    letter: unsafe extern "C" fn(Pointer, isize) -> u32,
    code_type: usize,
    module_start: usize,
}

/// # Safety
/// `T` is the type of the function of that name, or an address.
unsafe fn export<T>(name: &CStr) -> Option<T> {
    // SAFETY: the name is terminated.
    let address: *mut c_void = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    // SAFETY: passed on to the caller.
    (!address.is_null()).then(|| unsafe { core::mem::transmute_copy(&address) })
}

fn find() -> Option<Python> {
    // SAFETY: these are the types in Python's headers, and its version is a terminated string that needs no lock.
    unsafe {
        let version =
            CStr::from_ptr(export::<unsafe extern "C" fn() -> *const c_char>(c"Py_GetVersion")?()).to_str().ok()?;
        let minor: u32 = version.strip_prefix("3.")?.split('.').next()?.parse().ok()?;
        let layout = match minor {
            _ if size_of::<usize>() != 8 || version.contains("PyPy") => return None,
            8..=10 => Layout { to_frame: &[24], previous: 24, code: 32, file: 104 },
            11 => Layout { to_frame: &[56, 8], previous: 48, code: 32, file: 112 },
            12 => Layout { to_frame: &[56, 0], previous: 8, code: 0, file: 112 },
            13..=15 => Layout { to_frame: &[72], previous: 8, code: 0, file: 112 },
            _ => return None,
        };
        let line = match minor {
            ..=10 => Line::OfFrame(export(c"PyFrame_GetLineNumber")?),
            11 => Line::OfOffset(export(c"PyCode_Addr2Line")?),
            12.. => Line::OfFrame(export(c"PyUnstable_InterpreterFrame_GetLine")?),
        };
        // A build that lists all its objects has longer ones.
        if minor <= 10 && export::<usize>(c"_Py_ForgetReference").is_some() {
            return None;
        }
        Some(Python {
            layout,
            line,
            has_instruction: minor >= 11,
            is_initialized: export(c"Py_IsInitialized")?,
            thread_state: export(c"PyGILState_GetThisThreadState")?,
            length: export(c"PyUnicode_GetLength")?,
            letter: export(c"PyUnicode_ReadChar")?,
            code_type: export(c"PyCode_Type")?,
            module_start: locate(export(c"PyEval_EvalCode")?).module_start,
        })
    }
}

fn python() -> Option<&'static Python> {
    static PYTHON: OnceLock<Option<Python>> = OnceLock::new();
    PYTHON.get_or_init(find).as_ref()
}

/// Where the executable or library starts that holds an interpreter whose frames can be read.
pub(super) fn module_start() -> Option<usize> {
    python().map(|python| python.module_start)
}

/// # Safety
/// `structure` has a pointer at `offset`.
unsafe fn follow(structure: Pointer, offset: usize) -> Option<Pointer> {
    // SAFETY: passed on to the caller.
    Some(unsafe { structure.add(offset).cast::<Pointer>().read() }).filter(|pointer| !pointer.is_null())
}

impl Python {
    /// # Safety
    /// `string` is one.
    unsafe fn read_string(&self, string: Pointer, into: &mut String) {
        into.clear();
        // SAFETY: both functions only read a string, at an index within it.
        let letters = unsafe { (0..(self.length)(string)).map(|index| (self.letter)(string, index)) };
        into.extend(letters.map(|letter| char::from_u32(letter).unwrap_or(char::REPLACEMENT_CHARACTER)));
    }

    /// This thread's frames, the innermost first.
    fn frames(&self) -> impl Iterator<Item = Pointer> {
        // SAFETY: both functions may be called at any time, and the layout is this version's.
        unsafe {
            let state = ((self.is_initialized)() != 0).then(|| (self.thread_state)()).filter(|state| !state.is_null());
            let first = state.and_then(|state| self.layout.to_frame.iter().try_fold(state, |at, &to| follow(at, to)));
            core::iter::successors(first, |&frame| follow(frame, self.layout.previous))
        }
    }

    /// Gives `None` for a frame that runs no Python.
    ///
    /// # Safety
    /// `frame` is one of this thread's.
    unsafe fn code(&self, frame: Pointer) -> Option<Pointer> {
        // SAFETY: the layout is this version's, and a frame keeps its code alive.
        unsafe {
            let code = follow(frame, self.layout.code)?.map_addr(|address| address & !TAGS);
            (!code.is_null() && follow(code, TYPE)?.addr() == self.code_type).then_some(code)
        }
    }

    /// Gives `None` for a frame that runs no Python.
    ///
    /// # Safety
    /// `frame` is one of this thread's.
    unsafe fn read_frame(&self, frame: Pointer, into: &mut PythonFrame) -> Option<()> {
        // SAFETY: the layout is this version's. A frame keeps its code alive, and that its names.
        unsafe {
            let code = self.code(frame)?;
            self.read_string(follow(code, self.layout.file)?, &mut into.file);
            self.read_string(follow(code, self.layout.file + size_of::<Pointer>())?, &mut into.function);
            let line = match self.line {
                Line::OfFrame(line) => line(frame),
                Line::OfOffset(line) => {
                    line(code, follow(frame, INSTRUCTION)?.addr().wrapping_sub(code.addr() + INSTRUCTIONS) as c_int)
                }
            };
            into.line = line.max(0) as u32;
        }
        Some(())
    }
}

/// Shows `visit` this thread's frames, the innermost first, until it answers `false`.
pub(super) fn walk(visit: &mut dyn FnMut(&PythonFrame) -> bool) {
    let Some(python) = python() else { return };
    let mut found = PythonFrame::default();
    // SAFETY: the frames are this thread's.
    _ = python.frames().all(|frame| unsafe { python.read_frame(frame, &mut found) }.is_none() || visit(&found));
}

/// Shows `visit` what tells each of the innermost `frames` from another line's, which is quicker than reading it.
pub(super) fn positions(frames: usize, mut visit: impl FnMut([usize; 3])) {
    let Some(python) = python() else { return };
    // SAFETY: the frames are this thread's, and the layout is this version's.
    let position = |frame| unsafe {
        let code = python.code(frame)?;
        let place = match python.line {
            Line::OfFrame(line) if !python.has_instruction => line(frame) as usize,
            _ => follow(frame, INSTRUCTION)?.addr(),
        };
        // Code that has been freed may leave its address to other code, but hardly that of its file's name too.
        Some([code.addr(), follow(code, python.layout.file)?.addr(), place])
    };
    python.frames().take(frames).filter_map(position).for_each(&mut visit);
}
