//! Reads fields of a manifest, with errors that say which one is wrong.

use crate::runtime::Error;
use serde_json::Value;
use std::fmt::Display;

/// A value, and the way to it, such as `.kernels[0].block`. A missing one is null.
pub(super) struct Json<'a> {
    value: &'a Value,
    path: String,
}

impl<'a> Json<'a> {
    pub fn root(value: &'a Value) -> Self {
        Json { value, path: String::new() }
    }

    pub fn value(&self) -> &'a Value {
        self.value
    }

    pub fn field(&self, name: &str) -> Json<'a> {
        Json { value: &self.value[name], path: format!("{}.{name}", self.path) }
    }

    pub fn optional(&self, name: &str) -> Option<Json<'a>> {
        Some(self.field(name)).filter(|field| !field.value.is_null())
    }

    /// The error for a value that is not what it should be.
    pub fn is_not(&self, expected: impl Display) -> Error {
        let found = if self.value.is_null() { "missing".into() } else { self.value.to_string() };
        let path = self.path.trim_start_matches('.');
        Error::Invalid(format!("`{path}` must be {expected}, but is {found:.200}"))
    }

    pub fn text(&self) -> Result<&'a str, Error> {
        self.value.as_str().ok_or_else(|| self.is_not("a string"))
    }

    /// The same, kept until the program ends, as a kernel's names are.
    pub fn name(&self) -> Result<&'static str, Error> {
        let text = self.text()?;
        if text.is_empty() || text.contains(char::is_control) {
            return Err(self.is_not("a name"));
        }
        Ok(String::from(text).leak())
    }

    pub fn flag(&self) -> Result<bool, Error> {
        self.value.as_bool().ok_or_else(|| self.is_not("true or false"))
    }

    pub fn number(&self, least: usize, most: usize) -> Result<usize, Error> {
        let number = self.value.as_u64().and_then(|number| usize::try_from(number).ok());
        number
            .filter(|number| (least..=most).contains(number))
            .ok_or_else(|| self.is_not(format_args!("a whole number from {least} to {most}")))
    }

    pub fn list(&self) -> Result<Vec<Json<'a>>, Error> {
        let items = self.value.as_array().ok_or_else(|| self.is_not("a list"))?;
        let item = |(place, value)| Json { value, path: format!("{}[{place}]", self.path) };
        Ok(items.iter().enumerate().map(item).collect())
    }
}
