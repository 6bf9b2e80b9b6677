//! Small sets of named things. The walker is linked into programs, and brings no crate for this.

/// Defines a set type with a constant for each member, and the words that explain that member.
macro_rules! named_set {
    ($(#[$doc:meta])* $set:ident($bits:ty) { $($name:ident = $bit:literal, $words:literal;)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) struct $set($bits);

        impl $set {
            $(#[doc = $words] pub(crate) const $name: Self = Self(1 << $bit);)*

            pub(crate) const fn empty() -> Self {
                Self(0)
            }

            pub(crate) const fn all() -> Self {
                Self(0 $(| 1 << $bit)*)
            }

            pub(crate) const fn union(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }

            pub(crate) fn is_empty(self) -> bool {
                self.0 == 0
            }

            pub(crate) fn contains(self, other: Self) -> bool {
                self.0 & other.0 == other.0
            }

            pub(crate) fn intersects(self, other: Self) -> bool {
                self.0 & other.0 != 0
            }

            /// Each member, with its words.
            pub(super) fn members(self) -> impl Iterator<Item = (Self, &'static str)> {
                [$((Self::$name, $words)),*].into_iter().filter(move |it| self.contains(it.0))
            }
        }

        impl core::ops::BitOr for $set {
            type Output = Self;
            fn bitor(self, other: Self) -> Self {
                self.union(other)
            }
        }

        impl core::ops::BitOrAssign for $set {
            fn bitor_assign(&mut self, other: Self) {
                self.0 |= other.0;
            }
        }

        impl core::ops::BitAnd for $set {
            type Output = Self;
            fn bitand(self, other: Self) -> Self {
                Self(self.0 & other.0)
            }
        }

        impl core::ops::Sub for $set {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0 & !other.0)
            }
        }
    };
}
pub(super) use named_set;
