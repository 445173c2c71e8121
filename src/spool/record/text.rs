//! The text and arguments that a source hands in.

use super::StackId;
use crate::event::Value;

/// Text that a tracer has stored once, so that an event need not copy it.
///
/// It means something only to the tracer that made it. Another one shows a placeholder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub(crate) id: u32,
    pub(crate) owner: u32,
}

impl Name {
    /// Every table of names starts with these, in this order from the id 1.
    pub(crate) const BUILT_IN: [&str; 3] = ["", "(a name of another tracer)", "(too many names)"];
    pub(crate) const EMPTY_ID: u32 = 1;
    pub(crate) const FOREIGN_ID: u32 = 2;
    pub(crate) const TABLE_FULL_ID: u32 = 3;

    #[inline(always)]
    pub(super) fn id_for(self, owner: u32) -> u64 {
        (if self.owner == owner {
            self.id
        } else {
            Self::FOREIGN_ID
        })
        .into()
    }
}

/// A `&str`, which each event copies, or a [`Name`], which is cheaper.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a>(pub(super) TextRepr<'a>);

#[derive(Clone, Copy, Debug)]
pub(super) enum TextRepr<'a> {
    Empty,
    Name(Name),
    Inline(&'a str),
}

impl Text<'_> {
    pub(crate) const EMPTY: Self = Self(TextRepr::Empty);
}

impl From<Name> for Text<'_> {
    #[inline(always)]
    fn from(name: Name) -> Self {
        Self(TextRepr::Name(name))
    }
}

impl<'a> From<&'a str> for Text<'a> {
    #[inline(always)]
    fn from(text: &'a str) -> Self {
        Self(TextRepr::Inline(text))
    }
}

impl<'a> From<&'a String> for Text<'a> {
    #[inline(always)]
    fn from(text: &'a String) -> Self {
        Self(TextRepr::Inline(text))
    }
}

/// A key and a value to record with an event.
#[derive(Clone, Copy, Debug)]
pub struct Arg<'a> {
    pub(super) key: Text<'a>,
    pub(super) value: ArgValue<'a>,
    pub(super) audience: Audience,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum ArgValue<'a> {
    Plain(Value<'a>),
    Name(Name),
    Stack(StackId),
}

/// Which slice an argument is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    Own = 0,
    /// The device work that it launches, in place of the launch itself.
    Work = 1,
    /// The launch itself. The value also stands for the work in a list of what is missing.
    Title = 2,
    /// The ranges that are drawn over a piece of a replay. First comes a text, which the piece shows
    /// too, with a line for each range. Then each has a number that tells it from others of its name.
    Layers = 3,
}

impl<'a> Arg<'a> {
    /// An argument whose value is a number, a `bool`, a `&str` or any other [`Value`].
    #[inline(always)]
    pub fn new(key: impl Into<Text<'a>>, value: impl Into<Value<'a>>) -> Self {
        Self {
            key: key.into(),
            value: ArgValue::Plain(value.into()),
            audience: Audience::Own,
        }
    }

    /// An argument whose value is text that may have been stored before.
    #[inline(always)]
    pub fn text(key: impl Into<Text<'a>>, value: impl Into<Text<'a>>) -> Self {
        let value = match value.into().0 {
            TextRepr::Empty => ArgValue::Plain(Value::Text("")),
            TextRepr::Name(name) => ArgValue::Name(name),
            TextRepr::Inline(text) => ArgValue::Plain(Value::Text(text)),
        };
        Self {
            key: key.into(),
            value,
            audience: Audience::Own,
        }
    }

    /// An argument that becomes the text of a stack.
    #[inline(always)]
    pub(crate) fn stack(key: Name, stack: StackId) -> Self {
        Self {
            key: key.into(),
            value: ArgValue::Stack(stack),
            audience: Audience::Own,
        }
    }

    #[inline(always)]
    pub(crate) fn meant_for(self, audience: Audience) -> Self {
        Self { audience, ..self }
    }
}
