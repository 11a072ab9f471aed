//! Segments built and searched through the public interface.

mod folders;
mod row_map_damage;
mod row_maps;
mod row_sets;
mod scalar;
mod search;
mod text;
mod translation;
