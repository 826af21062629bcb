//! Structs that the CPU code and the kernels share byte for byte, declared once.

use std::marker::PhantomData;

/// The address of an array of `X` on a GPU.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Pointer<X>(pub u64, pub PhantomData<X>);

/// A type with a counterpart in `kernels/generated.cuh`.
#[cfg(test)]
pub(crate) trait DeviceType {
    /// How C++ spells the type.
    fn cpp() -> String;

    /// Its C++ definition, with the size of each form asserted.
    fn definition() -> String {
        String::new()
    }
}

#[cfg(test)]
macro_rules! device_types {
    ($($rust:ty = $cpp:literal),*) => {
        $(impl DeviceType for $rust {
            fn cpp() -> String {
                $cpp.into()
            }
        })*
    };
}

// Definitions are printed from the `f32` form, so `f32` stands for the type parameter.
#[cfg(test)]
device_types!(f32 = "T", f64 = "double", u32 = "u32", u64 = "u64", [u32; 4] = "Stream");

#[cfg(test)]
impl<X: DeviceType> DeviceType for Pointer<X> {
    fn cpp() -> String {
        X::cpp() + "*"
    }
}

/// Declares a plain-data struct, which may be generic over the float type `T`, and what C++ should declare to match it.
macro_rules! device_struct {
    ($(#[$attribute:meta])* struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        pub(crate) struct $name {
            $($(#[$doc])* pub $field: $type,)*
        }

        #[cfg(test)]
        impl $crate::num::DeviceType for $name {
            fn cpp() -> String {
                stringify!($name).into()
            }

            fn definition() -> String {
                let (name, fields) = (Self::cpp(), device_struct!(@in_cpp $($field: $type,)*));
                format!("struct {name} {{\n{fields}}};\nstatic_assert(sizeof({name}) == {});\n", size_of::<Self>())
            }
        }
    };
    (@in_cpp $($field:ident: $type:ty,)*) => {
        [$(format!("    {} {};\n", <$type as $crate::num::DeviceType>::cpp(), stringify!($field))),*].concat()
    };
    ($(#[$attribute:meta])* struct $name:ident<T> { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Default)]
        #[repr(C)]
        pub(crate) struct $name<T> {
            $($(#[$doc])* pub $field: $type,)*
        }

        // SAFETY: every field is plain data, and the assertions below show that there is no padding.
        unsafe impl<T: $crate::num::Float> bytemuck::Zeroable for $name<T> {}
        // SAFETY: as above.
        unsafe impl<T: $crate::num::Float> bytemuck::Pod for $name<T> {}

        const _: () = {
            const fn size<Field: bytemuck::Pod>() -> usize {
                size_of::<Field>()
            }
            const fn unpadded<T: $crate::num::Float>() -> bool {
                size_of::<$name<T>>() == 0 $(+ size::<$type>())*
            }
            assert!(unpadded::<f32>() && unpadded::<f64>());
        };

        #[cfg(test)]
        impl $crate::num::DeviceType for $name<f64> {
            fn cpp() -> String {
                concat!(stringify!($name), "<double>").into()
            }
        }

        #[cfg(test)]
        impl $crate::num::DeviceType for $name<f32> {
            fn cpp() -> String {
                concat!(stringify!($name), "<T>").into()
            }

            fn definition() -> String {
                type T = f32;
                let fields = device_struct!(@in_cpp $($field: $type,)*);
                let (name, single, double) = (stringify!($name), size_of::<Self>(), size_of::<$name<f64>>());
                format!(
                    "template <class T> struct {name} {{\n{fields}}};\n\
                     static_assert(sizeof({name}<float>) == {single} && sizeof({name}<double>) == {double});\n"
                )
            }
        }
    };
}

pub(crate) use device_struct;
