
/*!40101 SET @OLD_CHARACTER_SET_CLIENT=@@CHARACTER_SET_CLIENT */;
/*!40101 SET @OLD_CHARACTER_SET_RESULTS=@@CHARACTER_SET_RESULTS */;
/*!40101 SET @OLD_COLLATION_CONNECTION=@@COLLATION_CONNECTION */;
/*!40101 SET NAMES utf8mb4 */;
/*!40103 SET @OLD_TIME_ZONE=@@TIME_ZONE */;
/*!40103 SET TIME_ZONE='+00:00' */;
/*!40014 SET @OLD_UNIQUE_CHECKS=@@UNIQUE_CHECKS, UNIQUE_CHECKS=0 */;
/*!40014 SET @OLD_FOREIGN_KEY_CHECKS=@@FOREIGN_KEY_CHECKS, FOREIGN_KEY_CHECKS=0 */;
/*!40101 SET @OLD_SQL_MODE=@@SQL_MODE, SQL_MODE='NO_AUTO_VALUE_ON_ZERO' */;
/*!40111 SET @OLD_SQL_NOTES=@@SQL_NOTES, SQL_NOTES=0 */;
DROP TABLE IF EXISTS `_tailrace_rejects`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `_tailrace_rejects` (
  `subscriber` longtext DEFAULT NULL,
  `table_name` longtext DEFAULT NULL,
  `row_key` longtext DEFAULT NULL,
  `column_name` longtext DEFAULT NULL,
  `value` longtext DEFAULT NULL,
  `reason` longtext DEFAULT NULL,
  `rejected_at` datetime(6) DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `_tailrace_rejects` WRITE;
/*!40000 ALTER TABLE `_tailrace_rejects` DISABLE KEYS */;
/*!40000 ALTER TABLE `_tailrace_rejects` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `_tailrace_subscribers`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `_tailrace_subscribers` (
  `id` varchar(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin NOT NULL,
  `name` longtext DEFAULT NULL,
  `source` longtext DEFAULT NULL,
  `owner` longtext DEFAULT NULL,
  `log_id` longtext DEFAULT NULL,
  `source_position` longtext DEFAULT NULL,
  `log_offset` bigint(20) DEFAULT NULL,
  `latest_time` bigint(20) DEFAULT NULL,
  `version` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `_tailrace_subscribers` WRITE;
/*!40000 ALTER TABLE `_tailrace_subscribers` DISABLE KEYS */;
INSERT INTO `_tailrace_subscribers` VALUES
('_tailrace_subscriber_e5a39abc2b8f9029','mysql','sqlite:/proc/self/cwd/source.db on example','1799122608398258533XD2H2BSCDJECTFBR5SBLAOFK4W','584d554856504d494354415544334b4b50335a5333324b333551','7472696767657231000000000000000500000000000000059439d9f0f446ed70000000000000001a00000000000000020000000000000002',13,0,1);
/*!40000 ALTER TABLE `_tailrace_subscribers` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `_tailrace_tables`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `_tailrace_tables` (
  `subscriber_id` varchar(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin NOT NULL,
  `slot` varchar(64) CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin NOT NULL,
  `table_name` longtext DEFAULT NULL,
  `source_table` longtext DEFAULT NULL,
  `state` longtext DEFAULT NULL,
  `reason` longtext DEFAULT NULL,
  `held` longtext DEFAULT NULL,
  `detail` longtext DEFAULT NULL,
  PRIMARY KEY (`subscriber_id`,`slot`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `_tailrace_tables` WRITE;
/*!40000 ALTER TABLE `_tailrace_tables` DISABLE KEYS */;
INSERT INTO `_tailrace_tables` VALUES
('_tailrace_subscriber_e5a39abc2b8f9029','_tailrace_table_bf2fc2dafa2ff3e7','visit','visit','live','','true','{\"id\":2,\"name\":\"visit\",\"target\":{\"table\":\"visit\"},\"held\":true,\"visible\":{\"layout\":{\"name\":{\"table\":\"visit\"},\"columns\":[{\"name\":\"page\",\"type\":{\"kind\":\"text\",\"engine\":\"sqlite\",\"declared\":\"TEXT\"},\"sql\":\"longtext CHARACTER SET utf8mb4\"}],\"ids\":[1]},\"as_of\":6}}'),
('_tailrace_subscriber_e5a39abc2b8f9029','_tailrace_table_d51d177ce7b453d9','item','item','live','','true','{\"id\":1,\"name\":\"item\",\"target\":{\"table\":\"item\"},\"held\":true,\"visible\":{\"layout\":{\"name\":{\"table\":\"item\"},\"columns\":[{\"name\":\"id\",\"type\":{\"kind\":\"int64\",\"engine\":\"sqlite\",\"declared\":\"INTEGER\"},\"sql\":\"bigint\"},{\"name\":\"stock\",\"type\":{\"kind\":\"int64\",\"engine\":\"sqlite\",\"declared\":\"INT\"},\"sql\":\"bigint\"},{\"name\":\"note\",\"type\":{\"kind\":\"text\",\"engine\":\"sqlite\",\"declared\":\"TEXT\"},\"sql\":\"longtext CHARACTER SET utf8mb4\"}],\"key\":[0],\"ids\":[1,2,3],\"identity\":[0]},\"as_of\":6}}');
/*!40000 ALTER TABLE `_tailrace_tables` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `item`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `item` (
  `id` bigint(20) NOT NULL,
  `stock` bigint(20) DEFAULT NULL,
  `note` longtext DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `item` WRITE;
/*!40000 ALTER TABLE `item` DISABLE KEYS */;
INSERT INTO `item` VALUES
(1,10,'logged'),
(2,20,NULL),
(3,30,NULL);
/*!40000 ALTER TABLE `item` ENABLE KEYS */;
UNLOCK TABLES;
DROP TABLE IF EXISTS `visit`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `visit` (
  `page` longtext DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci ROW_FORMAT=DYNAMIC;
/*!40101 SET character_set_client = @saved_cs_client */;

LOCK TABLES `visit` WRITE;
/*!40000 ALTER TABLE `visit` DISABLE KEYS */;
INSERT INTO `visit` VALUES
('a'),
('a'),
('b');
/*!40000 ALTER TABLE `visit` ENABLE KEYS */;
UNLOCK TABLES;
/*!40103 SET TIME_ZONE=@OLD_TIME_ZONE */;

/*!40101 SET SQL_MODE=@OLD_SQL_MODE */;
/*!40014 SET FOREIGN_KEY_CHECKS=@OLD_FOREIGN_KEY_CHECKS */;
/*!40014 SET UNIQUE_CHECKS=@OLD_UNIQUE_CHECKS */;
/*!40101 SET CHARACTER_SET_CLIENT=@OLD_CHARACTER_SET_CLIENT */;
/*!40101 SET CHARACTER_SET_RESULTS=@OLD_CHARACTER_SET_RESULTS */;
/*!40101 SET COLLATION_CONNECTION=@OLD_COLLATION_CONNECTION */;
/*!40111 SET SQL_NOTES=@OLD_SQL_NOTES */;

