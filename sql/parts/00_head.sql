\echo Use "CREATE EXTENSION query_booster" to load this file. \quit

GRANT USAGE ON SCHEMA query_booster TO PUBLIC;

