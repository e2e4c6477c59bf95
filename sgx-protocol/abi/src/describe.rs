//! Macros that declare each constant, set of codes and structure once, for both Rust and C.

/// A declaration, as the C header needs to know it.
pub(crate) enum Item {
    Constant(Constant),
    Codes {
        doc: Doc,
        name: &'static str,
        values: &'static [Constant],
    },
    Struct {
        doc: Doc,
        name: &'static str,
        size: usize,
        fields: &'static [Field],
    },
}

/// The lines of a documentation comment.
pub(crate) type Doc = &'static [&'static str];

pub(crate) struct Constant {
    pub doc: Doc,
    pub name: &'static str,
    pub value: u32,
}

pub(crate) struct Field {
    pub doc: Doc,
    pub name: &'static str,
    pub offset: usize,
    pub c_type: CType,
}

pub(crate) enum CType {
    Unsigned { bits: u32 },
    Struct(&'static str),
    Array(&'static CType, usize),
}

/// A Rust type that has an equivalent in C.
pub(crate) trait InC {
    const C_TYPE: CType;
}

impl InC for u8 {
    const C_TYPE: CType = CType::Unsigned { bits: 8 };
}

impl InC for u32 {
    const C_TYPE: CType = CType::Unsigned { bits: 32 };
}

impl InC for u64 {
    const C_TYPE: CType = CType::Unsigned { bits: 64 };
}

impl<T: InC, const N: usize> InC for [T; N] {
    const C_TYPE: CType = CType::Array(&T::C_TYPE, N);
}

/// Defines a module's items in Rust, and lists them in a constant `ITEMS` for the C header.
///
/// Doc comments are copied into the header. The first line of a code's comment also becomes the
/// code's text in logs, so it must make sense alone and must not hold a double quote.
macro_rules! declare {
    ($($(#[doc = $doc:literal])+ $kind:ident $name:ident $body:tt)+) => {
        $(define!($kind $name [$($doc)+] $body);)+
        pub(crate) const ITEMS: &[$crate::describe::Item] =
            &[$(describe!($kind $name [$($doc)+] $body)),+];
    };
}

/// Expands one declaration into its Rust definition.
macro_rules! define {
    (constant $name:ident [$($doc:literal)+] ($value:expr)) => {
        $(#[doc = $doc])+
        pub const $name: u32 = $value;
    };
    (codes $name:ident [$($doc:literal)+] {
        $($(#[doc = $text:literal])+ $code:ident = $value:literal,)+
    }) => {
        $(#[doc = $doc])+
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
        #[repr(transparent)]
        pub struct $name(pub u32);

        impl $name {
            $($(#[doc = $text])+ pub const $code: Self = Self($value);)+
        }

        impl core::fmt::Debug for $name {
            // Two codes with one value make the second arm unreachable.
            #[deny(unreachable_patterns)]
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                match self.0 {
                    $($value => f.write_str(stringify!($code)),)+
                    other => write!(f, "{}({other})", stringify!($name)),
                }
            }
        }

        impl $crate::describe::InC for $name {
            const C_TYPE: $crate::describe::CType = <u32 as $crate::describe::InC>::C_TYPE;
        }
    };
    (struct $name:ident [$($doc:literal)+] {
        $($(#[doc = $text:literal])* $field:ident: $type:ty,)+
    }) => {
        $(#[doc = $doc])+
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
        #[repr(C)]
        pub struct $name {
            $($(#[doc = $text])* pub $field: $type,)+
        }

        impl $crate::describe::InC for $name {
            const C_TYPE: $crate::describe::CType =
                $crate::describe::CType::Struct(stringify!($name));
        }
    };
}

/// Expands one declaration into the [`Item`] from which its C form is printed.
macro_rules! describe {
    (constant $name:ident [$($doc:literal)+] $value:tt) => {
        $crate::describe::Item::Constant($crate::describe::Constant {
            doc: &[$($doc),+],
            name: stringify!($name),
            value: $name,
        })
    };
    (codes $name:ident [$($doc:literal)+] {
        $($(#[doc = $text:literal])+ $code:ident = $value:literal,)+
    }) => {
        $crate::describe::Item::Codes {
            doc: &[$($doc),+],
            name: stringify!($name),
            values: &[$($crate::describe::Constant {
                doc: &[$($text),+],
                name: stringify!($code),
                value: $value,
            }),+],
        }
    };
    (struct $name:ident [$($doc:literal)+] {
        $($(#[doc = $text:literal])* $field:ident: $type:ty,)+
    }) => {
        $crate::describe::Item::Struct {
            doc: &[$($doc),+],
            name: stringify!($name),
            size: size_of::<$name>(),
            fields: &[$($crate::describe::Field {
                doc: &[$($text),*],
                name: stringify!($field),
                offset: core::mem::offset_of!($name, $field),
                c_type: <$type as $crate::describe::InC>::C_TYPE,
            }),+],
        }
    };
}
