//! Strings and lists as Go encodes them, where `null`, absent and empty mean the same.

use std::{borrow::Cow, fmt, marker::PhantomData, ops::Deref};

use jiff::{Timestamp, civil::DateTime};
use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};

/// A string that borrows from the JSON unless it has escapes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Text<'a>(Cow<'a, str>);

impl Text<'_> {
    /// The time that this text is, in whole seconds.
    pub fn time(&self) -> Option<Timestamp> {
        whole_seconds(parse_time(self).ok()?)
    }

    /// The same text, with no copy even if it had escapes.
    pub fn borrowed(&self) -> Text<'_> {
        Text(Cow::Borrowed(self))
    }
}

/// A time as the API server stores it. `None` for 1970, which runtimes report for one that never was.
pub fn whole_seconds(time: Timestamp) -> Option<Timestamp> {
    let second = time.as_second();
    Timestamp::from_second(second).ok().filter(|_| second > 0)
}

/// The API server takes any time up to the end of the year 9999, and jiff stops a day short of that.
fn parse_time(text: &str) -> Result<Timestamp, jiff::Error> {
    text.parse().or_else(|error| match text.strip_suffix('Z').map(str::parse::<DateTime>) {
        Some(Ok(time)) if time.year() == 9999 => Ok(Timestamp::MAX),
        _ => Err(error),
    })
}

/// For `deserialize_with`: a time that the rules compare, and that must therefore be one.
pub fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    let text = Option::<Text>::deserialize(deserializer)?;
    text.map(|text| parse_time(&text).map_err(D::Error::custom)).transpose()
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self(Cow::Borrowed(text))
    }
}

impl From<String> for Text<'_> {
    fn from(text: String) -> Self {
        Self(Cow::Owned(text))
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl PartialEq<&str> for Text<'_> {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextVisitor;
        impl<'de> Visitor<'de> for TextVisitor {
            type Value = Text<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(Text(Cow::Borrowed(text)))
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(Text(Cow::Owned(text.to_owned())))
            }

            fn visit_unit<E>(self) -> Result<Self::Value, E> {
                Ok(Text::default())
            }
        }
        deserializer.deserialize_any(TextVisitor)
    }
}

/// A list of at most `MAX` items. An item takes far more room decoded than its shortest JSON does,
/// so the limit on a body's size does not bound memory by itself.
#[derive(Clone, Debug)]
pub struct List<T, const MAX: usize = 5000>(Vec<T>);

impl<T, const MAX: usize> List<T, MAX> {
    pub(super) fn items_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

impl<T, const MAX: usize> Default for List<T, MAX> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T, const MAX: usize> Deref for List<T, MAX> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>, const MAX: usize> Deserialize<'de> for List<T, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ListVisitor<T, const MAX: usize>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>, const MAX: usize> Visitor<'de> for ListVisitor<T, MAX> {
            type Value = List<T, MAX>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a list")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Self::Value, A::Error> {
                let mut items = Vec::new();
                while let Some(item) = seq.next_element()? {
                    if items.len() == MAX {
                        return Err(A::Error::custom(format_args!("a list has over {MAX} items")));
                    }
                    items.push(item);
                }
                Ok(List(items))
            }

            fn visit_unit<E>(self) -> Result<Self::Value, E> {
                Ok(List::default())
            }
        }
        deserializer.deserialize_any(ListVisitor(PhantomData))
    }
}

/// For `deserialize_with`: Go writes `null` for an empty map or struct.
pub fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
