//! Macros that declare each constant, set of codes and structure once, for both Rust and C.

/// Defines a module's items in Rust, and lists them for the C header.
///
/// Doc comments are copied into the header. The first line of a code's comment also becomes the
/// code's text in logs, so it must make sense alone and must not hold a double quote.
macro_rules! declare {
    ($($(#[doc = $doc:literal])+ $kind:ident $name:ident $body:tt)+) => {
        $(define!($kind $name [$($doc)+] $body);)+
        #[cfg(feature = "linux")]
        list_items!($($kind $name [$($doc)+] $body)+);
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
    };
}
