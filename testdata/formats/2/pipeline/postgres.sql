--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: _tailrace; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA _tailrace;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: _tailrace_rejects; Type: TABLE; Schema: _tailrace; Owner: -
--

CREATE TABLE _tailrace._tailrace_rejects (
    subscriber text,
    table_name text,
    row_key text,
    column_name text,
    value text,
    reason text,
    rejected_at timestamp without time zone
);


--
-- Name: _tailrace_subscribers; Type: TABLE; Schema: _tailrace; Owner: -
--

CREATE TABLE _tailrace._tailrace_subscribers (
    id text NOT NULL,
    name text,
    source text,
    owner text,
    log_id text,
    source_position text,
    log_offset bigint,
    latest_time bigint,
    version bigint
);


--
-- Name: _tailrace_tables; Type: TABLE; Schema: _tailrace; Owner: -
--

CREATE TABLE _tailrace._tailrace_tables (
    subscriber_id text NOT NULL,
    slot text NOT NULL,
    table_name text,
    source_table text,
    state text,
    reason text,
    held text,
    detail text
);


--
-- Name: item; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.item (
    id bigint NOT NULL,
    stock bigint,
    note text
);


--
-- Name: visit; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.visit (
    page text
);


--
-- Data for Name: _tailrace_rejects; Type: TABLE DATA; Schema: _tailrace; Owner: -
--

COPY _tailrace._tailrace_rejects (subscriber, table_name, row_key, column_name, value, reason, rejected_at) FROM stdin;
postgres	visit	page=�	page	\\x00	the target cannot hold this text value; it is kept in hexadecimal	2027-01-05 04:16:48.040704
\.


--
-- Data for Name: _tailrace_subscribers; Type: TABLE DATA; Schema: _tailrace; Owner: -
--

COPY _tailrace._tailrace_subscribers (id, name, source, owner, log_id, source_position, log_offset, latest_time, version) FROM stdin;
_tailrace_subscriber_481cc94f566c65ee	postgres	sqlite:/proc/self/cwd/source.db on example	1799122608398237892A427MCDWM5F7MXUYP73HCO3QBV	584d554856504d494354415544334b4b50335a5333324b333551	7472696767657231000000000000000500000000000000059439d9f0f446ed70000000000000001a00000000000000020000000000000002	13	0	1
\.


--
-- Data for Name: _tailrace_tables; Type: TABLE DATA; Schema: _tailrace; Owner: -
--

COPY _tailrace._tailrace_tables (subscriber_id, slot, table_name, source_table, state, reason, held, detail) FROM stdin;
_tailrace_subscriber_481cc94f566c65ee	_tailrace_table_cb25ada4c7ef6200	public.visit	visit	live		true	{"id":2,"name":"visit","target":{"schema":"public","table":"visit"},"held":true,"visible":{"layout":{"name":{"schema":"public","table":"visit"},"columns":[{"name":"page","type":{"kind":"text","engine":"sqlite","declared":"TEXT"},"sql":"text"}],"ids":[1]},"as_of":6}}
_tailrace_subscriber_481cc94f566c65ee	_tailrace_table_c9203a16c91cd12a	public.item	item	live		true	{"id":1,"name":"item","target":{"schema":"public","table":"item"},"held":true,"visible":{"layout":{"name":{"schema":"public","table":"item"},"columns":[{"name":"id","type":{"kind":"int64","engine":"sqlite","declared":"INTEGER"},"sql":"bigint"},{"name":"stock","type":{"kind":"int64","engine":"sqlite","declared":"INT"},"sql":"bigint"},{"name":"note","type":{"kind":"text","engine":"sqlite","declared":"TEXT"},"sql":"text"}],"key":[0],"ids":[1,2,3],"identity":[0]},"as_of":6}}
\.


--
-- Data for Name: item; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.item (id, stock, note) FROM stdin;
2	20	\N
3	30	\N
1	10	logged
\.


--
-- Data for Name: visit; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.visit (page) FROM stdin;
a
a
b
\.


--
-- Name: _tailrace_subscribers _tailrace_subscribers_pkey; Type: CONSTRAINT; Schema: _tailrace; Owner: -
--

ALTER TABLE ONLY _tailrace._tailrace_subscribers
    ADD CONSTRAINT _tailrace_subscribers_pkey PRIMARY KEY (id);


--
-- Name: _tailrace_tables _tailrace_tables_pkey; Type: CONSTRAINT; Schema: _tailrace; Owner: -
--

ALTER TABLE ONLY _tailrace._tailrace_tables
    ADD CONSTRAINT _tailrace_tables_pkey PRIMARY KEY (subscriber_id, slot);


--
-- Name: item _tailrace_load_ae7538b88308f7a8_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.item
    ADD CONSTRAINT _tailrace_load_ae7538b88308f7a8_pkey PRIMARY KEY (id);


--
-- PostgreSQL database dump complete
--


