-- Model-written reference layout.
CREATE INDEX ON payments USING hash (reference);
CREATE INDEX ON payments (payer_id);
CREATE INDEX ON payments (payee_id);
CREATE INDEX ON payments (merchant_id, made_at) INCLUDE (currency, amount);
CREATE INDEX ON payments USING brin (made_at) WITH (pages_per_range = 16, autosummarize = on);
CREATE INDEX ON payments (amount DESC, id) WHERE disputed;
CREATE INDEX ON payments ((details ->> 'card'));
CREATE INDEX ON merchants (name text_pattern_ops);
