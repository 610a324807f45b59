-- The outbox as version 0.1 wrote it for one transaction, dumped by pg_dump.
CREATE TABLE public.cache_outbox (
    namespace text NOT NULL,
    id bigint NOT NULL,
    format smallint NOT NULL,
    tags text NOT NULL,
    due_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);
ALTER TABLE public.cache_outbox ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.cache_outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO public.cache_outbox OVERRIDING SYSTEM VALUE VALUES ('test', 1, 1, 'catalog item:1 item:2 label_set:7:3 page:xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx#cc7fdf4cad1514752d18469ac322b681 report:* tenant:%C3%85sa%20%26%20co%3A%2A', '2027-01-02 10:49:41.347154+00');
INSERT INTO public.cache_outbox OVERRIDING SYSTEM VALUE VALUES ('test', 2, 1, 'catalog item:1 item:2 label_set:7:3 page:xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx#cc7fdf4cad1514752d18469ac322b681 report:* tenant:%C3%85sa%20%26%20co%3A%2A', '2027-01-02 10:49:42.347593+00');
INSERT INTO public.cache_outbox OVERRIDING SYSTEM VALUE VALUES ('test', 3, 1, '*', '2027-01-02 10:50:11.347808+00');
SELECT pg_catalog.setval('public.cache_outbox_id_seq', 3, true);
ALTER TABLE ONLY public.cache_outbox
    ADD CONSTRAINT cache_outbox_pkey PRIMARY KEY (namespace, id);
