//! Queries and fills Lance tables with DataFusion.
