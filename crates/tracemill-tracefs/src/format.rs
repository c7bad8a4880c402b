//! Parses the `format` file of an event: its name, its id, and a line for each field.
//!
//! ```text
//! name: sched_wakeup
//! ID: 318
//! format:
//!     field:char comm[16];    offset:8;    size:16;    signed:1;
//! ```

/// The most fields of one event.
const MAX_FIELDS: usize = 512;

#[derive(Debug, Clone)]
pub struct EventFormat {
    pub system: String,
    pub name: String,
    /// What its records have in their first two bytes.
    pub id: u16,
    pub fields: Vec<Field>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    pub name: String,
    /// The C type of the value, or of each of its elements.
    pub c_type: String,
    pub offset: u16,
    pub size: u32,
    pub is_signed: bool,
    pub extent: Extent,
}

/// Where a field's value is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Extent {
    Single,
    /// The count is `None` where it is written as a macro.
    Array {
        count: Option<u32>,
    },
    /// An array that takes the rest of the record.
    Tail,
    /// The field has an array's length and its place: from the start of the record, or from the end of the field.
    Dynamic {
        is_relative: bool,
    },
}

impl EventFormat {
    /// The error says what is wrong.
    pub fn parse(system: &str, text: &str) -> Result<Self, String> {
        let value = |key| text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let name = value("name:").ok_or("it has no name")?;
        let id = value("ID:").and_then(|id| id.parse().ok()).ok_or_else(|| format!("`{name:.100}` has no id"))?;
        let fields = Field::all(text).map_err(|cause| format!("`{name:.100}` {cause}"))?;
        Ok(Self { system: system.into(), name: name.into(), id, fields })
    }

    /// As perf has it.
    pub fn full_name(&self) -> String {
        format!("{}:{}", self.system, self.name)
    }

    /// Whether it is one of ftrace's own records, which every trace.dat describes.
    pub fn is_ftraces(&self) -> bool {
        self.system == "ftrace"
    }
}

impl Field {
    /// Those of a text, which may also be the description of a page's header.
    pub fn all(text: &str) -> Result<Vec<Self>, String> {
        let mut fields = Vec::new();
        for line in text.lines().map(str::trim).take_while(|line| !line.starts_with("print fmt:")) {
            let Some(rest) = line.strip_prefix("field:").or_else(|| line.strip_prefix("field special:")) else {
                continue;
            };
            if fields.len() == MAX_FIELDS {
                return Err(format!("has over {MAX_FIELDS} fields"));
            }
            fields.push(Self::parse(rest).ok_or_else(|| format!("has a field that cannot be read: {line:.100}"))?);
        }
        Ok(fields)
    }

    fn parse(line: &str) -> Option<Self> {
        let (declaration, attributes) = line.split_once(';')?;
        let number =
            |key| attributes.split(';').find_map(|part| part.trim().strip_prefix(key)?.trim().parse::<u32>().ok());
        let size = number("size:")?;
        let declaration = declaration.trim();
        let (plain, brackets) = match declaration.split_once('[').filter(|_| declaration.ends_with(']')) {
            Some((plain, rest)) => (plain.trim_end(), Some(&rest[..rest.len() - 1])),
            None => (declaration, None),
        };
        let is_of_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        let (c_type, name) = plain.split_at(plain.trim_end_matches(is_of_name).len());
        let dynamic =
            [("__data_loc", false), ("__rel_loc", true)].into_iter().find(|(mark, _)| c_type.starts_with(mark));
        let extent = match (dynamic, brackets) {
            (Some((_, is_relative)), _) => Extent::Dynamic { is_relative },
            _ if size == 0 => Extent::Tail,
            (_, Some(count)) => Extent::Array { count: count.trim().parse().ok() },
            _ => Extent::Single,
        };
        let c_type = c_type[dynamic.map_or(0, |(mark, _)| mark.len())..].trim().trim_end_matches("[]").trim_end();
        (!name.is_empty()).then_some(Self {
            name: name.into(),
            c_type: c_type.into(),
            offset: number("offset:")?.try_into().ok()?,
            size,
            is_signed: number("signed:") == Some(1),
            extent,
        })
    }

    pub fn is_text(&self) -> bool {
        ["char", "const char"].contains(&&*self.c_type)
    }

    /// The bytes of each element of an array, if they can be told. `long` is the machine's.
    pub fn element_size(&self, long: u8) -> Option<u8> {
        if let Extent::Array { count: Some(count @ 1..) } = self.extent {
            let size = u8::try_from(self.size / count).ok();
            return size.filter(|size| [1, 2, 4, 8].contains(size) && self.size.is_multiple_of(count));
        }
        let bare = self.c_type.trim_start_matches("const ").trim_start_matches("unsigned ").trim_start_matches("__");
        Some(match bare {
            "char" | "signed char" | "u8" | "s8" | "uint8_t" | "int8_t" | "bool" => 1,
            "short" | "u16" | "s16" | "uint16_t" | "int16_t" | "le16" | "be16" => 2,
            "int" | "unsigned" | "u32" | "s32" | "uint32_t" | "int32_t" | "le32" | "be32" | "pid_t" => 4,
            "long long" | "u64" | "s64" | "uint64_t" | "int64_t" | "le64" | "be64" => 8,
            "long" | "size_t" | "cpumask_t" => long,
            _ if bare.ends_with('*') => long,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_declaration_is_understood() {
        for (declaration, size, name, extent, element) in [
            ("const char * fmt", 8, "fmt", Extent::Single, Some(8)),
            ("char comm[TASK_COMM_LEN]", 16, "comm", Extent::Array { count: None }, Some(1)),
            ("__u8 saddr[sizeof(struct sockaddr_in6)]", 28, "saddr", Extent::Array { count: None }, Some(1)),
            ("sector_t at[3]", 24, "at", Extent::Array { count: Some(3) }, Some(8)),
            ("u32 buf[]", 0, "buf", Extent::Tail, Some(4)),
            ("char buf", 0, "buf", Extent::Tail, Some(1)),
            ("__data_loc unsigned long[] bits", 4, "bits", Extent::Dynamic { is_relative: false }, Some(8)),
            ("__rel_loc struct x[] all", 4, "all", Extent::Dynamic { is_relative: true }, None),
        ] {
            let field = Field::parse(&format!("{declaration};\toffset:8;\tsize:{size};\tsigned:0;")).unwrap();
            assert_eq!((&*field.name, field.extent, field.element_size(8)), (name, extent, element));
        }
    }

    #[test]
    fn a_wrong_format_says_why() {
        let cause = |text| EventFormat::parse("s", text).unwrap_err();
        assert_eq!(cause("name: a\nID: 70000"), "`a` has no id");
        assert!(cause("name: a\nID: 7\n field:int n; size:4;").contains("cannot be read: field:int n"));
    }
}
