//! Text, arguments and units, as C has them.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char};

use arrayvec::ArrayVec;

use crate::event::{Unit, Value};
use crate::spool::record::{Arg, MAX_ARGS, NAME_LIMIT, Name, Text};

/// A C string, which each event copies, or what `rocfetto_name` has returned, which is cheaper.
/// Null is empty. Bytes that are not UTF-8 are replaced.
pub type rocfetto_text = *const c_char;

/// The member of `rocfetto_value` that an argument has.
pub type rocfetto_type = u32;
pub const ROCFETTO_UNSIGNED: rocfetto_type = 0;
pub const ROCFETTO_SIGNED: rocfetto_type = 1;
pub const ROCFETTO_FLOAT: rocfetto_type = 2;
pub const ROCFETTO_TEXT: rocfetto_type = 3;
/// In `as_unsigned`, where anything but 0 is true.
pub const ROCFETTO_BOOL: rocfetto_type = 4;
/// In `as_unsigned`. It is shown in hexadecimal.
pub const ROCFETTO_POINTER: rocfetto_type = 5;

#[repr(C)]
#[derive(Clone, Copy)]
pub union rocfetto_value {
    pub as_unsigned: u64,
    pub as_signed: i64,
    pub as_float: f64,
    pub as_text: rocfetto_text,
}

/// A key and a value to record with an event. `rocfetto_unsigned` and its like make one.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct rocfetto_arg {
    pub key: rocfetto_text,
    pub r#type: rocfetto_type,
    pub value: rocfetto_value,
}

/// What a counter measures. An unknown one is a count.
pub type rocfetto_unit = u32;
pub const ROCFETTO_COUNT: rocfetto_unit = 0;
pub const ROCFETTO_BYTES: rocfetto_unit = 1;
pub const ROCFETTO_NANOSECONDS: rocfetto_unit = 2;
pub const ROCFETTO_WATTS: rocfetto_unit = 3;
pub const ROCFETTO_HERTZ: rocfetto_unit = 4;
pub const ROCFETTO_CELSIUS: rocfetto_unit = 5;
pub const ROCFETTO_PERCENT: rocfetto_unit = 6;

pub(crate) fn unit_of(unit: rocfetto_unit) -> Unit {
    Unit::ALL.get(unit as usize).copied().unwrap_or(Unit::Count)
}

/// No address of a program has this bit, so it marks a stored name.
const IS_NAME: usize = 1 << 63;
const OWNER_SHIFT: u32 = 24;

pub(super) fn text_of_name(name: Name) -> rocfetto_text {
    std::ptr::without_provenance(IS_NAME | (name.owner as usize) << OWNER_SHIFT | name.id as usize)
}

#[inline(always)]
pub(super) fn as_name(text: rocfetto_text) -> Option<Name> {
    (text.addr() & IS_NAME != 0).then(|| Name {
        id: text.addr() as u32 % NAME_LIMIT,
        owner: (text.addr() >> OWNER_SHIFT) as u32,
    })
}

/// A stored name has no text here, and gives a placeholder.
///
/// # Safety
/// `text` must be null, a stored name, or a C string that outlives the result.
#[inline]
pub(super) unsafe fn string<'a>(text: rocfetto_text) -> Cow<'a, str> {
    match as_name(text) {
        Some(_) => "(a stored name)".into(),
        None if text.is_null() => "".into(),
        // SAFETY: the caller vouches for it.
        None => unsafe { CStr::from_ptr(text) }.to_string_lossy(),
    }
}

/// Holds the text that had to be repaired, for as long as an event refers to it.
#[derive(Default)]
struct Repairs(Vec<String>);

impl Repairs {
    /// # Safety
    /// As for [`string`], and the result must not outlive `self`.
    #[inline(always)]
    unsafe fn text<'a>(&mut self, text: rocfetto_text) -> Text<'a> {
        match as_name(text) {
            Some(name) => name.into(),
            // SAFETY: as the caller promises.
            None => unsafe { self.spelled_out(text) }.into(),
        }
    }

    #[inline(never)]
    unsafe fn spelled_out<'a>(&mut self, text: rocfetto_text) -> &'a str {
        // SAFETY: as the caller promises.
        match unsafe { string(text) } {
            Cow::Borrowed(text) => text,
            Cow::Owned(repaired) => {
                let text = std::ptr::from_ref(repaired.as_str());
                self.0.push(repaired);
                // SAFETY: a string's bytes stay where they are when it is moved.
                unsafe { &*text }
            }
        }
    }

    /// # Safety
    /// As for [`Repairs::text`], for the argument's texts.
    #[inline(always)]
    unsafe fn arg<'a>(&mut self, arg: &rocfetto_arg) -> Arg<'a> {
        // SAFETY: the caller vouches for the texts.
        unsafe {
            let key = self.text(arg.key);
            match arg.number() {
                Some(number) => Arg::new(key, number),
                None => Arg::text(key, self.text(arg.value.as_text)),
            }
        }
    }
}

impl rocfetto_arg {
    /// `None` if it is text.
    #[inline(always)]
    fn number(&self) -> Option<Value<'static>> {
        // SAFETY: any bits are a number.
        let bits = unsafe { self.value.as_unsigned };
        Some(match self.r#type {
            ROCFETTO_UNSIGNED => Value::Unsigned(bits),
            ROCFETTO_SIGNED => Value::Signed(bits.cast_signed()),
            ROCFETTO_FLOAT => Value::Float(f64::from_bits(bits)),
            ROCFETTO_TEXT => return None,
            ROCFETTO_BOOL => Value::Bool(bits != 0),
            _ => Value::Pointer(bits),
        })
    }

    /// `None` unless it is a number under a stored key.
    #[inline(always)]
    pub(super) fn without_text(&self) -> Option<Arg<'static>> {
        Some(Arg::new(as_name(self.key)?, self.number()?))
    }
}

/// Gives `body` a name and arguments that C has passed.
///
/// # Safety
/// `args` must be null or point to `count` arguments, and all texts must suit [`string`].
#[inline(always)]
pub(super) unsafe fn with_label<T>(
    name: rocfetto_text,
    args: *const rocfetto_arg,
    count: usize,
    body: impl FnOnce(Text<'_>, &[Arg<'_>]) -> T,
) -> T {
    let mut repairs = Repairs::default();
    let mut converted = ArrayVec::<_, MAX_ARGS>::new();
    // SAFETY: the caller vouches for them, and the repairs outlive the call of `body`.
    let name = unsafe {
        for index in 0..if args.is_null() {
            0
        } else {
            count.min(MAX_ARGS)
        } {
            converted.push(repairs.arg(&*args.add(index)));
        }
        repairs.text(name)
    };
    body(name, &converted)
}

/// C's text ends at a zero.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

/// Gives `body` arguments for C.
pub(crate) fn with_c_args<'a, T>(
    args: impl Iterator<Item = (&'a str, Value<'a>)>,
    body: impl FnOnce(&[rocfetto_arg]) -> T,
) -> T {
    let mut texts = Vec::new();
    let mut keep = |text: &str| {
        texts.push(c_string(text));
        texts[texts.len() - 1].as_ptr()
    };
    let convert = |(key, value)| {
        let (r#type, as_unsigned) = match value {
            Value::Unsigned(number) => (ROCFETTO_UNSIGNED, number),
            Value::Signed(number) => (ROCFETTO_SIGNED, number as u64),
            Value::Float(number) => (ROCFETTO_FLOAT, number.to_bits()),
            Value::Text(text) => (ROCFETTO_TEXT, keep(text).expose_provenance() as u64),
            Value::Bool(value) => (ROCFETTO_BOOL, value.into()),
            Value::Pointer(address) => (ROCFETTO_POINTER, address),
        };
        rocfetto_arg {
            key: keep(key),
            r#type,
            value: rocfetto_value { as_unsigned },
        }
    };
    body(&Vec::from_iter(args.map(convert)))
}
